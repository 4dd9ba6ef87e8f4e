"""A ceiling on how long a call took."""

from llmcassette.base.calls import Call
from llmcassette.base.errors import CassetteConfigError
from llmcassette.evals.arguments import finite_number
from llmcassette.evals.evidence import failure, require_answer


def assert_latency(call: Call, seconds: float) -> None:
    """The live call took at most `seconds`, to its last byte. On replay this is the recorded time."""
    __tracebackhide__ = True
    require_answer(call)
    ceiling = finite_number("seconds", seconds)
    if not call.elapsed:
        raise CassetteConfigError(
            "This recording does not say how long the call took, as none from vcrpy or cassetter does. "
            "Delete it and record again."
        )
    if call.elapsed > ceiling:
        tokens = f" for {call.usage.output_tokens:,} output tokens" if call.usage else ""
        raise failure(
            f"The call took longer than {ceiling:g} s.",
            f"{call.served_model or call.model} took {call.elapsed:g} s{tokens}",
        )
