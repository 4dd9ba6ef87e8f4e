"""Notices the failures that recording again has wiped out, and words the script that would bring them back."""

import math
import re
from itertools import groupby
from typing import NamedTuple

from llmcassette import providers
from llmcassette.base.exchange import Exchange
from llmcassette.base.streams import Stream
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.plans import is_transient

_BY_STATUS = {401: "auth", 403: "auth", 408: "timeout", 429: "rate_limit", 503: "overloaded", 529: "overloaded"}
# For the errors whose status does not tell.
_BY_WORDS = {
    "context_length": r"context.length|too long|input token count|too many tokens",
    "auth": r"API_KEY_INVALID",
    "rate_limit": r"rate.limit|RESOURCE_EXHAUSTED|throttling|too many requests",
    "overloaded": r"overloaded|unavailable",
}


class _Fault(NamedTuple):
    kind: str
    options: str = ""  # the rest of the step's arguments


def lines_for(report: BlockReport) -> list[str]:
    """One line if the test had recorded a kind of failure that it has no longer, either recorded or scripted."""
    options = report.config.options
    # A failure that the SDK's own retry got over is not stored.
    stored = [
        one for one in report.sent if options.keep_retries or not (one.retried and is_transient(one.response.status))
    ]
    still_tested = {fault.kind for one in [*report.replayed, *stored] if (fault := _fault_in(one))}
    still_tested |= {step.fault for step in options.script}
    faults = [_fault_in(one) for one in report.previous if providers.as_model_call(one.request)]
    lost = [fault if fault and fault.kind not in still_tested else None for fault in faults]
    while lost and lost[-1] is None:
        lost.pop()
    if not lost:
        return []
    steps = ", ".join(_step(fault, len(list(run))) for fault, run in groupby(lost))
    return [f"{report.config.test}: script=[{steps}]"]


def _step(fault: _Fault | None, times: int) -> str:
    arguments = [f'"{fault.kind}"', fault.options] if fault else []
    if times > 1:
        arguments.append(f"times={times}")
    return f"{'fail' if fault else 'recorded'}({', '.join(filter(None, arguments))})"


def _fault_in(exchange: Exchange) -> _Fault | None:
    response = exchange.response
    status, ending = response.status, response.ending
    events = len(response.body.events) if isinstance(response.body, Stream) else None
    call = providers.read_call(exchange)
    if call is None:
        return None
    if status and not response.ok:
        kind = _BY_STATUS.get(status) or ("server_error" if status >= 500 else _kind_named_in(str(response.body)))
        return _Fault(kind) if kind else None
    if events and (error := providers.read_details(call).error):
        return _Fault(_kind_named_in(error) or "server_error", f"after={events - 1}")
    if ending in (None, "abandoned"):
        return None
    if ending == "cancelled":  # the application's own deadline, which needs the time to pass
        return _Fault("timeout", f"delay={math.ceil(exchange.elapsed + 1)}")
    return _Fault("timeout" if str(ending).endswith("_timeout") else "disconnect", f"after={events}" if events else "")


def _kind_named_in(error: str) -> str:
    return next((kind for kind, words in _BY_WORDS.items() if re.search(words, error, re.IGNORECASE)), "")
