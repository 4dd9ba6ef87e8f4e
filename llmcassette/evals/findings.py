"""What one test measured and spent: as plain data, as JUnit properties, and in a run's summary."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypedDict

from llmcassette import providers
from llmcassette.base.exchange import Exchange
from llmcassette.base.modes import Mode
from llmcassette.base.text import printable
from llmcassette.evals.rates import Rate, Scores, failure_lines
from llmcassette.evals.spending import Spending, describe, spending_of
from llmcassette.recorder.session import current_session


@dataclass(frozen=True, slots=True)
class Measurement:
    name: str | None
    result: Rate | Scores
    mode: Mode | None  # of the cassette around it, if there was one


_unreported: list[Measurement] = []


def note(measurement: Measurement) -> None:
    if current_session().owner:  # in a script, nothing would ever take them
        _unreported.append(measurement)


def take_all() -> list[Measurement]:
    taken, _unreported[:] = list(_unreported), []
    return taken


class Figures(TypedDict):
    key: str  # `rate`, `rate.2` or `scores.relevance`
    values: dict[str, object]
    lines: list[str]


class Findings(TypedDict):
    dataset: str | None  # None outside the eval tier
    measurements: list[Figures]
    spending: Spending


def of_test(dataset: str | None, sent: list[Exchange]) -> Findings:
    """Call it when a test has ended."""
    seen: Counter[str] = Counter()
    measurements = []
    for one in take_all():
        key = ("rate" if isinstance(one.result, Rate) else "scores") + (f".{one.name}" if one.name else "")
        seen[key] += 1
        measurements.append(_figures(printable(key if seen[key] == 1 else f"{key}.{seen[key]}"), one))
    calls = [call for exchange in sent if (call := providers.read_call(exchange))]
    return Findings(dataset=dataset, measurements=measurements, spending=spending_of(calls))


def _figures(key: str, measurement: Measurement) -> Figures:
    result = measurement.result
    lines = [f"{key}: {result}, replayed" if measurement.mode is Mode.REPLAY else f"{key}: {result}"]
    values: dict[str, object]
    if isinstance(result, Rate):
        modes = failure_lines(result)
        lines += [f"  {mode}" for mode in modes]
        values = {"passed": result.passed, "estimate": result.estimate, "failures": "; ".join(modes)}
    else:
        percentiles = {f"p{percent}": result.percentile(percent) for percent in (10, 50, 90)}
        values = {"mean": result.mean, "minimum": result.minimum, **percentiles}
    values |= {"n": result.n, "low": result.low, "high": result.high, "confidence": result.confidence}
    values["mode"] = str(measurement.mode or "")
    # Plain types only, which NumPy's are not: xdist has to send these.
    plain = {name: round(float(one), 6) if isinstance(one, float) else one for name, one in values.items()}
    return Figures(key=key, values=plain, lines=lines)


def properties(found: Findings) -> Iterator[tuple[str, object]]:
    for figures in found["measurements"]:
        yield from ((f"llm.{figures['key']}.{name}", value) for name, value in figures["values"].items())
    if found["dataset"]:
        spending = found["spending"]
        yield "llm.dataset", found["dataset"]
        yield "llm.calls", spending["calls"]
        yield "llm.input_tokens", spending["input_tokens"]
        yield "llm.output_tokens", spending["output_tokens"]
        yield "llm.cost_usd", f"{spending['dollars']:.6f}"
        yield "llm.unpriced_calls", spending["unpriced"]
        yield "llm.served_models", ",".join(spending["served_models"])


def summary(tests: list[tuple[str, str, Findings]]) -> Iterator[str]:
    """From each test's id, outcome and findings. Rates are never added up, within a dataset or across them."""
    datasets = defaultdict(list)
    for test in sorted(tests, key=lambda test: (test[2]["dataset"] is None, test[2]["dataset"], test[0])):
        datasets[test[2]["dataset"]].append(test)
    for dataset, members in datasets.items():
        if dataset is None:
            yield "outside the eval tier:"
        else:
            outcomes = Counter(outcome for _, outcome, _ in members)
            tally = ", ".join(f"{times} {outcome}" for outcome, times in sorted(outcomes.items()))
            yield f"dataset {printable(dataset)}: {tally}; {describe(found['spending'] for _, _, found in members)}"
        for name, outcome, found in members:
            spent = f"; {describe([found['spending']])}" if dataset and len(members) > 1 else ""
            yield f"  {printable(name)} {outcome}{spent}"
            yield from (f"    {line}" for figures in found["measurements"] for line in figures["lines"])
