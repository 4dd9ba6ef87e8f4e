"""The shapes of one series' chart, for an SVG."""

import math
from functools import cache
from itertools import pairwise
from typing import NamedTuple

from llmcassette.base.distributions import clopper_pearson_low, student_t
from llmcassette.commands.trend.falls import Fall
from llmcassette.commands.trend.history import OUTCOME, History, Sample, Series
from llmcassette.reports.model import Chart

_ROLLING_RUNS = 10  # one run of a plain test is only a yes or a no
_MARGIN = 12
_CONFIDENCE = 0.95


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
