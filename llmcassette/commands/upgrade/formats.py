"""Each format's layout. The changes are rendered as `diff` renders them."""

import json
from dataclasses import asdict
from typing import Any

from llmcassette.commands.upgrade import summary
from llmcassette.commands.upgrade.result import Spent, Upgrade
from llmcassette.comparison.changes import Kind
from llmcassette.reports import data, listing, markdown, page, text

_MOST_REWORDINGS = 10


def _rewording_title(result: Upgrade) -> str:
    return f"Reworded answers ({result.review.reworded:,}), the most changed first"


def as_text(result: Upgrade) -> str:
    counts = ", ".join(f"{number:,} {what}" for number, what, _ in summary.counts(result))
    lines = [
        text.paint(summary.verdict(result), text.BOLD),
        text.paint(f"[-{result.swap.old}-] {{+{result.swap.new}+}}{': ' * bool(counts)}{counts}", text.DIM),
    ]
    lines += [line for one in summary.listings(result) for line in listing.as_text(one)]
    if entries := result.review.for_people.get(Kind.BEHAVIOUR):
        lines += ["", text.paint("Behaviour changes", text.BOLD, text.RED)]
        lines += [line for entry in entries for line in text.entry_lines(entry)]
    if entries := summary.rewordings(result):
        lines += ["", text.paint(_rewording_title(result), text.BOLD, text.CYAN)]
        lines += [line for entry in entries[:_MOST_REWORDINGS] for line in text.entry_lines(entry)]
        if entries[_MOST_REWORDINGS:]:
            lines.append(f"  and {len(entries) - _MOST_REWORDINGS:,} more, which `llmcassette diff` shows")
    if figures := summary.figures(result):
        rows = [("", "before", "after", ""), *figures]
        width = max(len(cell) for row in rows for cell in row[1:3]) + 4
        lines += ["", *(f"{name:<16}{old:>{width}}{new:>{width}}{by:>8}".rstrip() for name, old, new, by in rows)]
    if advice := list(summary.advice(result)):
        lines += ["", *advice]
    return "\n".join(lines) + "\n"


def as_markdown(result: Upgrade) -> str:
    counts = "".join(f" · **{number:,}** {what}" for number, what, _ in summary.counts(result))
    opening = [
        f"## {markdown.plain(summary.verdict(result))}",
        f"{markdown.code(result.swap.old)} to {markdown.code(result.swap.new)}{counts}",
        *map(listing.as_markdown, summary.listings(result)),
    ]
    rows = [f"| {' | '.join(map(markdown.plain, figure))} |" for figure in summary.figures(result)]
    closing = ["\n".join(["| | before | after | |", "|---|--:|--:|--:|", *rows])] * bool(rows)
    closing += [sentence.replace("$", "&#36;") for sentence in summary.advice(result)]
    titles = {Kind.BEHAVIOUR: "Behaviour changes", Kind.WORDING: _rewording_title(result)}
    entries = {
        Kind.BEHAVIOUR: result.review.for_people.get(Kind.BEHAVIOUR, []),
        Kind.WORDING: summary.rewordings(result),
    }
    shown = markdown.fitting(entries, markdown.COMMENT_BYTES - len("".join(opening + closing).encode()))
    changes = [part for kind in entries if entries[kind] for part in (f"### {titles[kind]}", *shown[kind])]
    if left_out := sum(len(entries[kind]) - len(shown[kind]) for kind in entries):
        changes.append(f"**Left out to fit a comment:** {left_out:,}. To see all, run `llmcassette diff`.")
    return "\n\n".join(opening + changes + closing) + "\n"


def as_json(result: Upgrade) -> str:
    found = {
        "version": 1,
        "verdict": summary.verdict(result),
        "old": result.swap.old,
        "new": result.swap.new,
        "dry_run": result.is_dry_run,
        "tests": result.tests,
        "causes": [
            {"message": cause.message, "rejected": cause.is_rejection, "tests": tests}
            for cause, tests in result.causes.items()
        ],
        "failures": [
            {"test": test, "message": message, "fails_on_replay": test in result.fail_on_replay}
            for test, message in result.failures.items()
        ],
        "regressions": list(map(asdict, result.regressions)),
        "unstable": list(map(asdict, result.unstable)),
        "cut_short": list(map(asdict, result.cut_short)),
        "changes": _entries(result, Kind.BEHAVIOUR),
        "rewordings": _entries(result, Kind.WORDING),
        "reworded_answers": result.review.reworded,
        "reworded": result.reworded,
        "unchanged": result.unchanged,
        "reused": result.reused,
        "totals": {"old": _totals(result.before), "new": _totals(result.after)},
        "estimate": {"least": result.least.as_json(), "most": result.most.as_json()} if result.is_dry_run else None,
    }
    return json.dumps(found, indent=2, default=str) + "\n"


def _entries(result: Upgrade, kind: Kind) -> list[Any]:
    return [data.change_as_json(entry) for entry in result.review.entries if entry.change.kind is kind]


def _totals(spent: Spent) -> dict[str, Any]:
    return spent.total.as_json() | {"median_seconds": spent.median_seconds}


def as_html(result: Upgrade) -> str:
    return page.render_review(result.review, "upgrade.html", result=result, upgrade=summary)
