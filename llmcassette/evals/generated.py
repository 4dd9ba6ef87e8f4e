"""Checks on generated inputs: related ones, and Hypothesis's. They come from a seed, so a cassette replays them."""

import copy
import math
import random
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING, Any, SupportsFloat, TypeVar

from llmcassette.base.errors import CassetteConfigError
from llmcassette.comparison.differences import shorten
from llmcassette.evals.evidence import failure, not_awaitable, whole_number, without_secrets
from llmcassette.recorder.open_blocks import current_blocks

if TYPE_CHECKING:
    import hypothesis

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def assert_order_invariant(
    function: Callable[[list[_Item]], _Result], items: Sequence[_Item], *, n: int = 3, seed: int = 0
) -> _Result:
    """`function` gives an equal result for `items` and for `n` other orders of them, if there are so many."""
    __tracebackhide__ = True
    original = _listed("items", items, least=2)
    places = [original.index(item) for item in original]  # equal items are interchangeable
    possible = math.factorial(len(places)) // math.prod(math.factorial(places.count(one)) for one in set(places))
    if possible == 1:
        raise CassetteConfigError("The items are all equal, so they have no other order.")
    draw = _seeded(seed)
    orders = {tuple(places): None}
    while len(orders) < min(whole_number("n", n, 1) + 1, possible):
        orders[tuple(sorted(places, key=lambda _: draw()))] = None
    inputs = [[original[place] for place in order] for order in orders]
    return _assert_equal_results(function, [original, *inputs[1:]], "The result changed with the order of the input.")


def assert_addition_invariant(
    function: Callable[[Any], _Result], original: str | Sequence[Any], additions: Sequence[Any], *, seed: int = 0
) -> _Result:
    """`function` gives an equal result with each one of the irrelevant `additions`.

    An addition goes into a list at a seeded place, and before or after a text as a paragraph of its own.
    """
    __tracebackhide__ = True
    draw = _seeded(seed)
    items = [original] if isinstance(original, str) else _listed("original", original, least=0)
    inputs: list[Any] = [items]
    for addition in _listed("additions", additions, least=1):
        if isinstance(original, str) and not isinstance(addition, str):
            raise CassetteConfigError(f"An addition to a text must be a text, not {_brief(addition)}.")
        inputs.append(_inserted(addition, items, draw))
    if isinstance(original, str):
        inputs = ["\n\n".join(paragraphs) for paragraphs in inputs]
    return _assert_equal_results(function, inputs, "The result changed with an irrelevant addition.")


def assert_paraphrase_invariant(function: Callable[[_Item], _Result], paraphrases: Sequence[_Item]) -> _Result:
    """`function` gives an equal result for each of `paraphrases`."""
    __tracebackhide__ = True
    inputs = _listed("paraphrases", paraphrases, least=2)
    return _assert_equal_results(function, inputs, "The result changed with the wording of the input.")


def assert_monotonic(
    function: Callable[[list[_Item]], _Result], evidence: Sequence[_Item], more: Sequence[_Item], *, seed: int = 0
) -> _Result:
    """The result never shrinks as each of `more` joins `evidence`, at a seeded place. Returns the last result.

    A number must not fall, and a collection must keep its members.
    """
    __tracebackhide__ = True
    draw = _seeded(seed)
    items, additions = _listed("evidence", evidence, least=0), _listed("more", more, least=1)
    before = _result(function, items)
    for addition in additions:
        grown = _inserted(addition, items, draw)
        after = _result(function, grown)
        if _shrank(before, after):
            raise failure("The result shrank with more evidence.", *_shown(items, before), *_shown(grown, after))
        items, before = grown, after
    return before


def _shrank(before: Any, after: Any) -> bool:
    if all(isinstance(one, Collection) and not isinstance(one, str | bytes) for one in (before, after)):
        old, new = (list(one.items() if isinstance(one, Mapping) else one) for one in (before, after))
        return any(member not in new for member in old)
    if all(isinstance(one, SupportsFloat) for one in (before, after)):
        return bool(after < before)
    raise CassetteConfigError(
        f"assert_monotonic compares numbers or collections, but the results were {_brief(before)} and {_brief(after)}."
    )


def _seeded(seed: int) -> Callable[[], float]:
    # Only `random()` is promised to give the same numbers in every Python version; `shuffle` is not.
    return random.Random(whole_number("seed", seed, 0)).random


def _inserted(addition: _Item, items: list[_Item], draw: Callable[[], float]) -> list[_Item]:
    at = int(draw() * (len(items) + 1))
    return [*items[:at], addition, *items[at:]]


def _listed(name: str, items: Iterable[_Item], *, least: int) -> list[_Item]:
    if isinstance(items, str | bytes | set | frozenset | Mapping) or not isinstance(items, Iterable):
        raise CassetteConfigError(f"{name} must be a list, whose order is the same in every run, not {_brief(items)}.")
    listed = list(items)
    if len(listed) < least:
        raise CassetteConfigError(f"{name} must hold at least {least}, or there is nothing to compare.")
    return listed


def _result(function: Callable[[Any], _Result], given: Any) -> _Result:
    __tracebackhide__ = True
    result = function(list(given) if type(given) is list else given)  # it may sort its argument in place
    not_awaitable(result, "Run it to its end, as in lambda x: asyncio.run(function(x)).")
    # A copy, since the next call may change and return the same object, which always equals itself.
    with suppress(TypeError, ValueError):
        if (kept := copy.deepcopy(result)) == result:
            return kept
    raise CassetteConfigError(
        f"The function returned {_brief(result)}, which cannot be compared by value. "
        "Return a label, a number, or a list or dataclass of those."
    )


def _assert_equal_results(function: Callable[[Any], _Result], inputs: list[Any], claim: str) -> _Result:
    __tracebackhide__ = True
    expected = _result(function, inputs[0])
    if expected is None:
        raise CassetteConfigError("The function returned None for the first input. Return what should stay the same.")
    for variant in inputs[1:]:
        if (result := _result(function, variant)) != expected:
            raise failure(claim, *_shown(inputs[0], expected), *_shown(variant, result))
    return expected


def _shown(given: Any, result: Any) -> list[str]:
    return [f"input:  {_brief(given)}", f"  gave: {_brief(result)}"]


def _brief(value: Any) -> str:
    return shorten(without_secrets(repr(value)), 400)


def hypothesis_settings(max_examples: int = 5, **overrides: Any) -> "hypothesis.settings":
    """Few examples, the same ones in every run, and no deadline. Put it below `@llm_cassette` and above `@given`.

    A failure is not shrunk, since each attempt would be a paid call or a miss.
    """
    # Hypothesis is no dependency, so only those who use it import it.
    from hypothesis import HealthCheck, Phase, settings

    _draw_no_constants_in_cassettes()
    chosen: dict[str, Any] = {
        "derandomize": True,
        "database": None,
        "deadline": None,
        "phases": (Phase.explicit, Phase.generate),
        "report_multiple_bugs": False,
        "suppress_health_check": (HealthCheck.too_slow,),
    }
    # Not the loaded profile, which differs between a laptop and CI.
    return settings(settings.get_profile("default"), max_examples=max_examples, **chosen | overrides)


@cache
def _draw_no_constants_in_cassettes() -> None:
    """Even when derandomized, Hypothesis draws literals from whichever of the project's modules are imported.

    A test run alone would then get other examples than in the whole suite. No config turns that off.
    """
    from hypothesis.internal.conjecture import providers

    provider: Any = getattr(providers, "HypothesisProvider", None)
    if draw := getattr(provider, "_maybe_draw_constant", None):  # older versions draw no such literals
        provider._maybe_draw_constant = lambda *args, **kwargs: None if current_blocks() else draw(*args, **kwargs)
