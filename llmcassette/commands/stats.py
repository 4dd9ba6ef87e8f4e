"""`llmcassette stats`: calls, tokens, cost and size, by model and by file."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from llmcassette import providers
from llmcassette.base.text import count
from llmcassette.commands.output import Format, FormatOption, Paths, emit, track
from llmcassette.files import finding
from llmcassette.files.format.blobs import BLOB_FOLDER
from llmcassette.reports.model import Report, Table
from llmcassette.reports.totals import Totals

_TITLE = "Calls, tokens and cost"
_HEADINGS = ["calls", "tokens in", "tokens out", "cost", "size"]


@dataclass(slots=True)
class Stats:
    total: Totals = field(default_factory=Totals)
    by_model: dict[str, Totals] = field(default_factory=lambda: defaultdict(Totals))
    by_file: dict[str, Totals] = field(default_factory=dict)
    file_bytes: Counter[str] = field(default_factory=Counter)  # each with its payloads
    model_bytes: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    total_bytes: int = 0  # with each payload once
    other_calls: int = 0


def _gather(files: list[Path]) -> Stats:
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


def _data(stats: Stats) -> dict[str, Any]:
    def rows(totals: dict[str, Totals], sizes: Mapping[str, float]) -> dict[str, Any]:
        return {name: {**one.as_json(), "bytes": round(sizes[name])} for name, one in totals.items()}

    return {
        "total": {**stats.total.as_json(), "bytes": stats.total_bytes, "other_calls": stats.other_calls},
        "models": rows(stats.by_model, stats.model_bytes),
        "files": rows(stats.by_file, stats.file_bytes),
    }


def _report(stats: Stats, most_files: int) -> Report:
    if not stats.by_file:
        return Report(_TITLE, advice=["Found no cassettes."], data=partial(_data, stats))
    files = _rows(stats.by_file, stats.file_bytes)
    shown = files[: most_files or None]
    rest = f"and {count(len(files) - len(shown), 'more file')}; --top 0 lists all" if shown != files else ""
    tables = [
        Table(["model", *_HEADINGS], _rows(stats.by_model, stats.model_bytes)),
        Table(["file", *_HEADINGS], shown, rest),
    ]
    return Report(_TITLE, tables=tables, advice=list(_sums(stats)), data=partial(_data, stats))


def _sums(stats: Stats) -> Iterator[str]:
    total = stats.total
    calls = count(total.calls, "model call")
    if stats.other_calls:
        calls += f" and {count(stats.other_calls, 'other request')}"
    cassettes = count(len(stats.by_file), "cassette")
    yield f"{cassettes}, {_size(stats.total_bytes)}: {calls}, {count(total.tokens, 'token')}."
    if not total.has_price:
        yield "What a full re-record would cost is unknown: no call has both a token count and a listed price."
    elif total.unpriced_calls:
        unpriced = count(total.unpriced_calls, "call")
        yield f"A full re-record would cost {total.shown_cost} at list prices, with {unpriced} of unknown price."
    else:
        yield f"A full re-record would cost about {total.shown_cost} at list prices."
    if (seconds := sum(total.latencies)) >= 1:
        yield f"The calls took {seconds:,.0f} s in all when they were recorded."


def _rows(totals: dict[str, Totals], sizes: Mapping[str, float]) -> list[list[str]]:
    costliest = sorted(totals.items(), key=lambda row: (-row[1].cost, -row[1].tokens, row[0]))
    return [
        [
            name,
            *(f"{number:,}" for number in (one.calls, one.input_tokens, one.output_tokens)),
            one.shown_cost if one.has_price else "?",
            _size(sizes[name]),
        ]
        for name, one in costliest
    ]


def _size(size: float) -> str:
    return f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.1f} kB"


def command(
    paths: Paths = None,
    top: Annotated[
        int, typer.Option(min=0, metavar="N", help="How many files to list, costliest first; 0 is all.")
    ] = 20,
    output_format: FormatOption = Format.TEXT,
) -> None:
    """Count calls, tokens, cost and size, by model and by file."""
    emit(_report(_gather(finding.find_cassettes(paths or [])), top), output_format)
