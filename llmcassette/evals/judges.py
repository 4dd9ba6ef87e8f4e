"""How far a judge's labels can be trusted."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from llmcassette.base.errors import CassetteConfigError
from llmcassette.evals.rates import Rate


@dataclass(frozen=True)
class Calibration:
    """How often a judge says yes: where the reference says yes too, and where the reference says no."""

    true_positive_rate: Rate
    false_positive_rate: Rate


def calibrate(
    judge_labels: Iterable[bool], reference_labels: Iterable[bool], *, confidence: float = 0.95
) -> Calibration:
    """A judge's true- and false-positive rates, from its labels and trusted ones for the same items."""
    pairs = _paired(judge_labels, reference_labels)
    for label in (label for pair in pairs for label in pair):
        if label not in (True, False):
            raise CassetteConfigError(f'calibrate takes True and False, not {label!r}. Convert as in label == "pass".')

    def said_yes(truth: bool) -> Rate:
        verdicts = [bool(judged) for judged, reference in pairs if reference == truth]
        if not verdicts:
            raise CassetteConfigError(
                f"No reference label is {truth}, so the {'true' if truth else 'false'}-positive rate is undefined. "
                "Add items of both kinds."
            )
        return Rate(sum(verdicts), len(verdicts), confidence=confidence)

    return Calibration(said_yes(True), said_yes(False))


def cohen_kappa(a: Iterable[Hashable], b: Iterable[Hashable]) -> float:
    """Two labellers' agreement on the same items: 1 is perfect, and 0 is what chance gives. Labels are of any kind."""
    pairs = _paired(a, b)
    n = len(pairs)
    counts_a, counts_b = map(Counter, zip(*pairs, strict=True))
    by_chance = sum(times * counts_b[label] for label, times in counts_a.items())
    if by_chance == n * n:
        raise CassetteConfigError(
            f"Every label is {pairs[0][0]!r}, so chance explains all agreement and kappa is undefined. "
            "Add items of another kind."
        )
    agreed = sum(bool(one == other) for one, other in pairs)
    return (agreed * n - by_chance) / (n * n - by_chance)


def _paired(a: Iterable[Any], b: Iterable[Any]) -> list[tuple[Any, Any]]:
    if any(isinstance(labels, Mapping | set | frozenset) for labels in (a, b)):
        raise CassetteConfigError("Give the labels as two lists in the same order, not as a dict or a set.")
    first, second = list(a), list(b)
    if len(first) != len(second):
        raise CassetteConfigError(f"Each item needs both labels, but the lists hold {len(first)} and {len(second)}.")
    if not first:
        raise CassetteConfigError("There are no labels.")
    pairs = list(zip(first, second, strict=True))
    for at, pair in enumerate(pairs):
        if any(label is None or label != label for label in pair):
            raise CassetteConfigError(f"A label at index {at} is missing: {pair!r}. Label that item or leave it out.")
    return pairs
