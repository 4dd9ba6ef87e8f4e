"""For a GitHub comment. Users' and models' text goes only into code spans and <pre>, where nothing takes effect."""

import html
import re
from collections.abc import Iterator

from llmcassette.base.text import count, first_of, printable
from llmcassette.comparison.changes import Kind
from llmcassette.comparison.differences import shorten
from llmcassette.comparison.words import Piece
from llmcassette.reports import summary
from llmcassette.reports.review import Entry, Review

COMMENT_SIGNATURE = "<!-- llmcassette diff -->"  # by which the workflow finds its own comment again

# GitHub allows 65,536 characters. Counting bytes holds however it counts them, and the rest is for the fixed parts.
COMMENT_BYTES = 58_000
_FOLDED = (Kind.ADDED, Kind.REMOVED, Kind.WORDING)
_MOST_UNFOLDED = 5
_MOST_PLACES = 3
_MOST_RENAMES = 20
_WIDTH = 90  # a <pre> scrolls sideways, and would hide the change
_TAGS = {"same": "{}", "omitted": "{}", "removed": "<del>{}</del>", "added": "<ins>{}</ins>"}


def render_review(review: Review) -> str:
    parts = [COMMENT_SIGNATURE, f"## {'Cassettes: ' if review.tests else ''}{summary.verdict(review)}"]
    entries = review.for_people
    if review.tests:
        counts = " · ".join(f"**{len(entries[kind]):,}** {kind}" for kind in entries)
        parts += [counts, f"Against {code(review.old_label)}: {plain(summary.totals(review))}"]
    if failed := summary.failed_tests(review):
        places = [f"{code(summary.name_of(test.place))} in {code(summary.file_of(test))}" for test in failed]
        parts += [f"### Failed while recording ({len(failed):,})", "\n".join(f"- {one}" for one in first_of(places))]
    if note := summary.pending_note(review):
        parts.append(f"> {note}")
    renames = _renames(review)
    shown = fitting(entries, COMMENT_BYTES - len("".join([*parts, renames]).encode()))
    for kind in entries:
        parts += _section(kind, shown[kind], len(entries[kind]))
    parts += [renames] if renames else []
    if left_out := [f"{left:,} {kind}" for kind in entries if (left := len(entries[kind]) - len(shown[kind]))]:
        parts.append(
            f"**Left out to fit a comment:** {', '.join(left_out)}. To see all, run `llmcassette diff --format html`."
        )
    return "\n\n".join(parts) + "\n"


def fitting(entries: dict[Kind, list[Entry]], room: int) -> dict[Kind, list[str]]:
    """Each kind's first entries, then the rest in order, so that a flood of one kind cannot hide another."""
    shown: dict[Kind, list[str]] = {kind: [] for kind in entries}
    for most in (1, _MOST_UNFOLDED, None):
        for kind in entries:
            for entry in entries[kind][len(shown[kind]) : most]:
                text = _entry(entry)
                if (size := len(text.encode()) + 2) > room:
                    break
                room -= size
                shown[kind].append(text)
    return shown


def _section(kind: Kind, entries: list[str], total: int) -> list[str]:
    title = f"{kind.capitalize()} ({total:,}): {summary.MEANINGS[kind]}"
    if kind in _FOLDED and total > _MOST_UNFOLDED:
        return [f"<details><summary><b>{title}</b></summary>", *entries, "</details>"]
    return [f"### {title}", *entries]


def _entry(entry: Entry) -> str:
    places = [
        f"{code(summary.name_of(test.place))} in {code(summary.file_of(test))}{summary.calls_in(test, numbers)}"
        for test, numbers in list(entry.calls.items())[:_MOST_PLACES]
    ]
    if len(entry.calls) > _MOST_PLACES:
        places.append(f"and {count(len(entry.calls) - _MOST_PLACES, 'more test')} ({len(entry.calls):,} in all)")
    return f"**{code(entry.change.subject)}** · {', '.join(places)}\n\n<pre>{''.join(_marked(entry.excerpt))}</pre>"


def _marked(pieces: list[Piece]) -> Iterator[str]:
    column = 0
    for index, piece in enumerate(pieces):
        words = []
        for word in re.findall(r"[^ ]{1,60} *| +", printable(piece.text)):
            if column and column + len(word) > _WIDTH:
                words.append("\n")
                column = 0
            words.append(word)
            column += len(word)
        if piece.op == "added" and index and pieces[index - 1].op == "removed":
            yield " "
        yield _TAGS[piece.op].format(plain("".join(words)))


def plain(text: str) -> str:
    return re.sub(r"[@`$\[]", lambda sign: f"&#{ord(sign[0])};", html.escape(text, quote=False))


def code(text: str, *longest: int) -> str:
    text = shorten(printable(text), *longest)
    ticks = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{ticks} {text} {ticks}" if "`" in text or not text.strip() else f"`{text}`"


def _renames(review: Review) -> str:
    renames = summary.renames(review)
    lines = [f"- {code(old)} to {code(new)}" for old, new in renames[:_MOST_RENAMES]]
    if len(renames) > _MOST_RENAMES:
        lines.append(f"- and {len(renames) - _MOST_RENAMES:,} more")
    title = f"<details><summary><b>Renamed ({len(renames):,})</b></summary>"
    return "\n\n".join([title, "\n".join(lines), "</details>"]) if renames else ""
