"""`llmcassette trend`, and what it says."""

import math
from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby, pairwise
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from llmcassette.base.distributions import clopper_pearson_low, student_t
from llmcassette.base.errors import CassetteError
from llmcassette.base.text import count, dollars
from llmcassette.commands.output import Format, FormatOption, Output, announce, emit
from llmcassette.commands.trend.falls import Fall, Pooled, find_falls
from llmcassette.commands.trend.history import OUTCOME, History, Point, Sample, Series, read_history
from llmcassette.reports.model import Chart, Line, Quoted, Report, Row, Section, Tone

_ROLLING_RUNS = 10  # one run of a plain test is only a yes or a no
_MARGIN = 12
_CONFIDENCE = 0.95

_RECENT = 7
_LEGEND = "A band is the 95% interval. A dashed line is a change of served model. The runs that are flagged are shaded."


class Estimate(NamedTuple):
    low: float
    mean: float
    high: float


@cache
def _of_rate(passed: int, n: int) -> Estimate:
    low, high = clopper_pearson_low(passed, n, _CONFIDENCE), 1 - clopper_pearson_low(n - passed, n, _CONFIDENCE)
    return Estimate(low, passed / n, high)


def estimate(series: Series, sample: Sample) -> Estimate:
    if not series.is_of_scores:
        return _of_rate(round(sample.mean * sample.n), sample.n)
    margin = student_t(sample.n - 1, _CONFIDENCE) * sample.deviation / math.sqrt(sample.n) if sample.n > 1 else 0
    return Estimate(sample.mean - margin, sample.mean, sample.mean + margin)


def _estimates(series: Series) -> list[Estimate]:
    if series.measure != OUTCOME:
        return [estimate(series, point.sample) for point in series.points]
    failures = [not point.sample.mean for point in series.points]
    windows = (failures[max(0, end - _ROLLING_RUNS) : end] for end in range(1, len(failures) + 1))
    return [_of_rate(sum(window), len(window)) for window in windows]


def chart(history: History, series: Series, fall: Fall | None = None) -> Chart:
    estimates = _estimates(series)
    bottom, top = min(one.low for one in estimates), max(one.high for one in estimates)
    if not series.is_of_scores:
        bottom, top = math.floor(bottom * 10) / 10, math.ceil(top * 10) / 10
    elif bottom == top:
        bottom, top = bottom - (abs(bottom) or 1), top + (abs(top) or 1)

    def x(run: float) -> float:
        return round((run + 0.5) / len(history.runs) * Chart.WIDTH, 1)

    def y(value: float) -> int:
        return round(_MARGIN + (top - value) / (top - bottom) * (Chart.HEIGHT - 2 * _MARGIN))

    places = [x(point.run) for point in series.points]
    lows, means, highs = (list(zip(places, map(y, column), strict=True)) for column in zip(*estimates, strict=True))
    served = [point for point in series.points if point.case.served]
    spell = "{:.3g}" if series.is_of_scores else "{:.0%}"
    what = f"failure rate over {_ROLLING_RUNS} runs" if series.measure == OUTCOME else ""
    return Chart(
        line=_path(means),
        band=_path(highs + lows[::-1]),
        latest=_path([means[-1], means[-1]]),
        dashes=[x(now.run - 0.5) for was, now in pairwise(served) if was.case.served != now.case.served],
        shaded_from=x(fall.first.run - 0.5) if fall else None,
        scale=(spell.format(top), spell.format(bottom)),
        axis=[history.day(0), what, history.day(-1)],
    )


def _path(points: list[tuple[float, int]]) -> str:
    """Without the points inside a level stretch, which are most of a long history's."""
    last = len(points) - 1
    kept = (
        point
        for at, point in enumerate(points)
        if at in (0, last) or not points[at - 1][1] == point[1] == points[at + 1][1]
    )
    return "M" + " ".join(f"{x:g},{y}" for x, y in kept)


def report_of(history: History, falls: list[Fall]) -> Report:
    datasets = groupby(history.series, lambda series: series.dataset)
    notes = [Row(str(path), quote=note) for path, note in history.notes.items()]
    return Report(
        "Trend",
        *_verdict(history, falls),
        facts=f"{count(len(history.runs), 'run')}, {history.day(0)} to {history.day(-1)}",
        sections=[
            Section("Flagged", [_flagged(history, fall) for fall in falls], "bad"),
            Section("Files", notes, "doubtful", is_minor=True),
            *(_dataset(history, name, list(series)) for name, series in datasets),
        ],
        data=partial(_data, history, falls),
        is_data_large=True,
        legend=_LEGEND,
    )


def _verdict(history: History, falls: list[Fall]) -> tuple[str, Tone]:
    if len(history.runs) == 1:
        return "There is only one run, so there is nothing to compare yet.", "doubtful"
    tests = count(len(history.runs[-1].cases), "test")
    if not falls:
        return f"No significant fall in {tests}.", "good"
    return f"Significantly worse: {len({fall.series.test for fall in falls}):,} of {tests}.", "bad"


def _flagged(history: History, fall: Fall) -> Row:
    before = f"{_level(fall.series, fall.before)} in the {count(fall.before.runs, 'run')} before"
    when = f"the {fall.after.runs} runs since {history.day(fall.first.run)}" if fall.is_slide else "the latest run"
    p_value = f"= {fall.p_value:.2g}" if fall.p_value >= 1e-6 else "< 0.000001"
    after = f"{_level(fall.series, fall.after)} in {when}"
    return Row(
        _name(fall.series),
        f"{'slid' if fall.is_slide else 'dropped'} from {before} to {after} (p {p_value})",
        _served(history, fall),
        chart=partial(chart, history, fall.series, fall),
        is_quote_notable=fall.model_change is not None,
    )


def _name(series: Series) -> str:
    return series.test if series.measure == OUTCOME else f"{series.test} {series.measure}"


def _level(series: Series, pooled: Pooled) -> str:
    if series.is_of_scores:
        return f"a mean of {pooled.mean:.3g}"
    share = f"{pooled.mean:.0%} passing" if series.measure == OUTCOME else f"{pooled.mean:.0%}"
    return f"{share} ({pooled.total:,.0f}/{pooled.n:,})"


def _served(history: History, fall: Fall) -> str:
    if change := fall.model_change:
        was, now = change
        return f"The served model changed on {history.day(now.run)}, from {was.case.served} to {now.case.served}."
    model = fall.series.points[-1].case.served
    return f"The served model did not change there: {model}." if model else ""


def _dataset(history: History, name: str, series: list[Series]) -> Section:
    rows: list[Row] = []
    never_failed: list[Row] = []
    for one in series:
        is_dull = one.measure == OUTCOME and all(point.sample.mean for point in one.points)
        row = Row(_name(one), _lately(history, one), chart=partial(chart, history, one))
        (never_failed if is_dull else rows).append(row)
    if never_failed:
        rows.append(Row(count(len(never_failed), "plain test"), "never failed", folded=never_failed))
    title: Line = ["dataset ", Quoted(name)] if name else "outside the eval tier"
    return Section(title, rows, note=list(_spending_and_models(name, series)))


def _lately(history: History, series: Series) -> str:
    points = series.points
    if series.measure == OUTCOME:
        failed = sum(not point.sample.mean for point in points)
        text = f"failed in {failed:,} of {count(len(points), 'run')} ({failed / len(points):.0%})"
    else:
        recent = [point.sample for point in points[-_RECENT:]]
        values = [f"{one.mean:.3g}" if series.is_of_scores else f"{one.mean * one.n:.0f}/{one.n}" for one in recent]
        text = " ".join(["...", *values] if len(points) > _RECENT else values)
    if points[-1].run < len(history.runs) - 1:
        text += f", last run on {history.day(points[-1].run)}"
    return text


def _spending_and_models(dataset: str, series: list[Series]) -> Iterator[str | Quoted]:
    cases = {(point.run, one.test): point.case for one in series for point in one.points}
    costs: dict[int, float | None] = {}  # by run; None where a call had no price
    for (run, _), case in cases.items():
        so_far = costs.get(run, 0.0)
        costs[run] = None if so_far is None or case.dollars is None else so_far + case.dollars
    latest = max(costs)
    spending = "cost unknown" if dataset else ""
    if (cost := costs.pop(latest)) is not None:
        spending = f"{dollars(cost)} in its latest run"
        if known := [cost for cost in costs.values() if cost is not None]:
            spending += f", {dollars(sum(known) / len(known))} on average before"
    if spending:
        yield spending
    served = {model for (run, _), case in cases.items() if run == latest for model in case.served.split(",")}
    if models := sorted(served - {""}):
        yield "; served by " if spending else "served by "
        yield Quoted(", ".join(models))


def _data(history: History, falls: list[Fall]) -> dict[str, Any]:
    return {
        "runs": [run.time.isoformat() for run in history.runs],
        "flagged": list(map(_fall, falls)),
        "notes": [{"file": str(path), "note": note} for path, note in history.notes.items()],
        "series": [_named(one) | {"points": [_point(one, point) for point in one.points]} for one in history.series],
    }


def _named(series: Series) -> dict[str, Any]:
    return {"dataset": series.dataset or None, "test": series.test, "measure": series.measure}


def _point(series: Series, point: Point) -> dict[str, Any]:
    low, mean, high = estimate(series, point.sample)
    has_interval = point.sample.n > 1 or not series.is_of_scores
    return {
        "run": point.run,
        "n": point.sample.n,
        "mean": mean,
        "low": round(low, 6) if has_interval else None,
        "high": round(high, 6) if has_interval else None,
        "cost": point.case.dollars,
        "served_model": point.case.served or None,
    }


def _fall(fall: Fall) -> dict[str, Any]:
    change = fall.model_change
    sides = {"before": fall.before, "after": fall.after}
    return _named(fall.series) | {
        "kind": "slide" if fall.is_slide else "drop",
        **{name: {"runs": side.runs, "n": side.n, "mean": round(side.mean, 6)} for name, side in sides.items()},
        "p_value": fall.p_value,
        "model_change": change and {"run": change[1].run, "old": change[0].case.served, "new": change[1].case.served},
    }


def command(
    paths: Annotated[
        list[Path], typer.Argument(metavar="JUNIT_XML_OR_FOLDER...", help="A folder is searched for .xml files.")
    ],
    output_format: FormatOption = Format.TEXT,
    output: Output = None,
) -> None:
    """Flag what has got worse across the JUnit files of many runs.

    Exits 0 if nothing is flagged, 1 if something is, and 2 for an error.
    """
    if output and output.suffix.lower() == ".xml":
        raise CassetteError(f"The report is not XML, and could overwrite a JUnit file as {output}. Name another file.")
    history = read_history(paths)
    falls = find_falls(history)
    for path, note in history.notes.items() if output else ():  # otherwise the report is in view, and names them
        announce(f"{path}: {note}")
    emit(report_of(history, falls), output_format, output)
    raise typer.Exit(1 if falls else 0)
