"""Hypothesis settings under which a `@given` test can be recorded."""

from functools import cache
from typing import TYPE_CHECKING, Any

from llmcassette.recorder.open_blocks import current_blocks

if TYPE_CHECKING:
    import hypothesis


def hypothesis_settings(max_examples: int = 5, **overrides: Any) -> "hypothesis.settings":
    """Few examples, the same ones in every run, and no deadline. Put it below `@llm_cassette` and above `@given`.

    A failure is not shrunk, since each attempt would be a paid call or a miss.
    """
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
