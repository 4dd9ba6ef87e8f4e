"""`llmcassette stats`: calls, tokens, cost and size, by model and by file."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from llmcassette import providers
from llmcassette.base.text import count, dollars, printable
from llmcassette.commands.output import Paths, say, track
from llmcassette.files import finding
from llmcassette.files.format.blobs import BLOB_FOLDER
from llmcassette.reports.sources import Track, untracked
from llmcassette.reports.totals import Totals


@dataclass(slots=True)
class Stats:
    total: Totals = field(default_factory=Totals)
    by_model: dict[str, Totals] = field(default_factory=lambda: defaultdict(Totals))
    by_file: dict[str, Totals] = field(default_factory=dict)
    file_bytes: Counter[str] = field(default_factory=Counter)  # each with its payloads
    model_bytes: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    total_bytes: int = 0  # with each payload once
    other_calls: int = 0


def gather(files: list[Path], track: Track = untracked) -> Stats:
    stats = Stats()
    counted: set[Path] = set()
    for path in track([path for path in files if not finding.is_pending(path)], "Reading"):
        document, name = finding.must_read(path), finding.shown(path)
        stats.by_file[name] = Totals()
        weights: Counter[str] = Counter()
        for exchange in (one for recording in document.recordings.values() for one in recording.exchanges):
            if (call := providers.read_call(exchange)) is None:
                stats.other_calls += 1
                continue
            model, totals = call.model or call.served_model or "(unnamed)", Totals.of(call)
            for sums in (stats.total, stats.by_model[model], stats.by_file[name]):
                sums.add(totals)
            weights[model] += len(repr(exchange.request.body)) + len(repr(exchange.response.body))
        blobs = (path.parent / BLOB_FOLDER / blob for blob in document.blob_names())
        sizes = {file: file.stat().st_size for file in (path, *blobs) if file.exists()}
        stats.file_bytes[name] = sum(sizes.values())
        fresh = sum(size for file, size in sizes.items() if file not in counted)
        counted.update(sizes)
        stats.total_bytes += fresh
        for model, weight in weights.items():  # calls share text in a file, so a model's part is an estimate
            stats.model_bytes[model] += fresh * weight / weights.total()
    return stats


def as_json(stats: Stats) -> dict[str, Any]:
    def rows(totals: dict[str, Totals], sizes: Any) -> dict[str, Any]:
        return {name: {**one.as_json(), "bytes": round(sizes[name])} for name, one in totals.items()}

    return {
        "version": 1,
        "total": {**stats.total.as_json(), "bytes": stats.total_bytes, "other_calls": stats.other_calls},
        "models": rows(stats.by_model, stats.model_bytes),
        "files": rows(stats.by_file, stats.file_bytes),
    }


def as_text(stats: Stats, most_files: int) -> str:
    total = stats.total
    files = _rows(stats.by_file, stats.file_bytes)
    shown = files[: most_files or None]
    headings = ["calls", "tokens in", "tokens out", "cost", "size"]
    rows = [["model", *headings], *_rows(stats.by_model, stats.model_bytes), [], ["file", *headings], *shown]
    widths = [max(len(row[column]) for row in rows if row) for column in range(6)]
    lines = [
        "  ".join(cell.rjust(widths[at]) if at else cell.ljust(widths[0]) for at, cell in enumerate(row))
        for row in rows
    ]
    if len(shown) < len(files):
        lines.append(f"and {count(len(files) - len(shown), 'more file')}; --top 0 lists all")
    others = f" and {count(stats.other_calls, 'other request')}" if stats.other_calls else ""
    lines += [
        "",
        f"{count(len(files), 'cassette')}, {_size(stats.total_bytes)}: {count(total.calls, 'model call')}{others}, "
        f"{count(total.tokens, 'token')}.",
    ]
    if total.has_price:
        price = f"about {dollars(total.cost)} at list prices"
        if total.unpriced_calls:
            unpriced = count(total.unpriced_calls, "call")
            price = f"at least {dollars(total.cost)} at list prices, with {unpriced} of unknown price"
        lines.append(f"A full re-record would cost {price}.")
    else:
        lines.append("What a full re-record would cost is unknown: no call has both a token count and a listed price.")
    if total.seconds >= 1:
        lines.append(f"The calls took {total.seconds:,.0f} s in all when they were recorded.")
    return "\n".join(lines) + "\n"


def _rows(totals: dict[str, Totals], sizes: Any) -> list[list[str]]:
    costliest = sorted(totals.items(), key=lambda row: (-row[1].cost, -row[1].tokens, row[0]))
    return [
        [
            printable(name),
            *(f"{number:,}" for number in (one.calls, one.input_tokens, one.output_tokens)),
            one.shown_cost if one.has_price else "?",
            _size(sizes[name]),
        ]
        for name, one in costliest
    ]


def _size(size: float) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.1f} kB"


class Format(StrEnum):
    TEXT = "text"
    JSON = "json"


def command(
    paths: Paths = None,
    top: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many files to list, costliest first; 0 is all.")
    ] = 20,
    output_format: Annotated[Format, typer.Option("--format")] = Format.TEXT,
) -> None:
    """Count calls, tokens, cost and size, by model and by file."""
    from llmcassette.files import finding

    gathered = gather(finding.find_cassettes(paths or []), track)
    if output_format is Format.JSON:
        typer.echo(json.dumps(as_json(gathered), indent=2))
    elif gathered.by_file:
        typer.echo(as_text(gathered, top), nl=False)
    else:
        say("Found no cassettes.")
