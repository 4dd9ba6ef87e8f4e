"""The sentences that every format shares."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import filterfalse, groupby

from llmcassette.base.text import count, dollars
from llmcassette.commands.trend.falls import Fall, Pooled
from llmcassette.commands.trend.history import OUTCOME, History, Series
from llmcassette.reports.listing import Listing, Row

_RECENT = 7


@dataclass(frozen=True)
class Dataset:
    name: str
    telling: list[Series]
    never_failed: list[Series]  # plain tests
    costs: dict[int, float | None]  # by run; None where a call had no price
    served: str  # in its latest run

    @property
    def title(self) -> str:
        return f"dataset {self.name}" if self.name else "outside the eval tier"

    @property
    def spending(self) -> str:
        *earlier, latest = self.costs.values()
        if latest is None:
            return "cost unknown" if self.name else ""
        known = [cost for cost in earlier if cost is not None]
        usual = f", {dollars(sum(known) / len(known))} on average before" if known else ""
        return f"{dollars(latest)} in its latest run{usual}"


@dataclass(frozen=True)
class Trend:
    history: History
    falls: list[Fall]

    @cached_property
    def datasets(self) -> list[Dataset]:
        return [_dataset(name, list(group)) for name, group in groupby(self.history.series, lambda one: one.dataset)]

    def day(self, run: int) -> str:
        return f"{self.history.runs[run].time:%Y-%m-%d}"

    @property
    def verdict(self) -> str:
        if len(self.history.runs) == 1:
            return "There is only one run, so there is nothing to compare yet."
        tests = count(len(self.history.runs[-1].cases), "test")
        if not self.falls:
            return f"No significant fall in {tests}."
        return f"Significantly worse: {len({fall.series.test for fall in self.falls}):,} of {tests}."

    @property
    def span(self) -> str:
        return f"{count(len(self.history.runs), 'run')}, {self.day(0)} to {self.day(-1)}"

    def finding(self, fall: Fall) -> str:
        before = f"{_level(fall.series, fall.before)} in the {count(fall.before.runs, 'run')} before"
        when = f"the {fall.after.runs} runs since {self.day(fall.first.run)}" if fall.is_slide else "the latest run"
        p_value = f"= {fall.p_value:.2g}" if fall.p_value >= 1e-6 else "< 0.000001"
        after = f"{_level(fall.series, fall.after)} in {when}"
        return f"{'slid' if fall.is_slide else 'dropped'} from {before} to {after} (p {p_value})"

    def served(self, fall: Fall) -> str:
        if change := fall.model_change:
            was, now = change
            return f"The served model changed on {self.day(now.run)}, from {was.case.served} to {now.case.served}."
        model = fall.series.points[-1].case.served
        return f"The served model did not change there: {model}." if model else ""

    def lately(self, series: Series) -> str:
        points = series.points
        gone = f", last run on {self.day(points[-1].run)}" * (points[-1].run < len(self.history.runs) - 1)
        if series.measure == OUTCOME:
            failed = sum(not point.sample.mean for point in points)
            return f"failed in {failed:,} of {count(len(points), 'run')} ({failed / len(points):.0%}){gone}"
        recent = [point.sample for point in points[-_RECENT:]]
        values = [f"{one.mean:.3g}" if series.is_of_scores else f"{one.mean * one.n:.0f}/{one.n}" for one in recent]
        return "... " * (len(points) > _RECENT) + " ".join(values) + gone

    def listings(self) -> Iterator[Listing]:
        if self.falls:
            rows = [Row(name_of(fall.series), self.finding(fall), self.served(fall)) for fall in self.falls]
            yield Listing("Flagged", "bad", rows)
        if notes := self.history.notes:
            yield Listing("Files", "doubtful", [Row(str(path), "", note) for path, note in notes.items()])


def name_of(series: Series) -> str:
    return series.test if series.measure == OUTCOME else f"{series.test} {series.measure}"


def _never_failed(series: Series) -> bool:
    return series.measure == OUTCOME and all(point.sample.mean for point in series.points)


def _level(series: Series, pooled: Pooled) -> str:
    if series.is_of_scores:
        return f"a mean of {pooled.mean:.3g}"
    return f"{pooled.mean:.0%}{' passing' * (series.measure == OUTCOME)} ({pooled.total:,.0f}/{pooled.n:,})"


def _dataset(name: str, series: list[Series]) -> Dataset:
    cases = {(point.run, one.test): point.case for one in series for point in one.points}
    costs: dict[int, float | None] = {}
    for (run, _), case in cases.items():
        so_far = costs.get(run, 0.0)
        costs[run] = None if so_far is None or case.dollars is None else so_far + case.dollars
    latest = max(costs)
    models = {model for (run, _), case in cases.items() if run == latest for model in case.served.split(",")}
    telling, quiet = list(filterfalse(_never_failed, series)), list(filter(_never_failed, series))
    return Dataset(name, telling, quiet, dict(sorted(costs.items())), ", ".join(sorted(models - {""})))
