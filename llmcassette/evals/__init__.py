"""Checks that hold for any acceptable answer, and rates that say how often an answer is acceptable."""

from llmcassette.evals.answers import (
    assert_absent,
    assert_grounded,
    assert_latency,
    assert_structured,
    assert_tool_called,
)
from llmcassette.evals.generated import (
    assert_addition_invariant,
    assert_monotonic,
    assert_order_invariant,
    assert_paraphrase_invariant,
    hypothesis_settings,
)
from llmcassette.evals.rates import (
    Calibration,
    Comparison,
    Rate,
    Scores,
    calibrate,
    cohen_kappa,
    compare_rates,
    samples_needed,
)
from llmcassette.evals.sampling import async_pass_rate, async_sample_scores, pass_rate, sample_scores

__all__ = [
    "Calibration",
    "Comparison",
    "Rate",
    "Scores",
    "assert_absent",
    "assert_addition_invariant",
    "assert_grounded",
    "assert_latency",
    "assert_monotonic",
    "assert_order_invariant",
    "assert_paraphrase_invariant",
    "assert_structured",
    "assert_tool_called",
    "async_pass_rate",
    "async_sample_scores",
    "calibrate",
    "cohen_kappa",
    "compare_rates",
    "hypothesis_settings",
    "pass_rate",
    "sample_scores",
    "samples_needed",
]
