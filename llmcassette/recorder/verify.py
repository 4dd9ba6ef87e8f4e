"""`verify` mode: compares what the model does now with what it did when it was recorded."""

from collections.abc import Callable

from llmcassette import providers
from llmcassette.base.errors import CassetteDrift
from llmcassette.base.exchange import Exchange, Request
from llmcassette.recorder.setting import Report


def verify(recorded: list[Exchange], live: list[Exchange], report: Report, key: Callable[[Request], str]) -> None:
    """Raise CassetteDrift if behaviour changed. `key` is a request's key under the test's `ignore` and `mask`."""
    old, new = ([call for exchange in side if (call := providers.read_call(exchange))] for side in (recorded, live))
    if [(call.tool_calls, call.finish_reason) for call in old] != [
        (call.tool_calls, call.finish_reason) for call in new
    ]:
        raise CassetteDrift(f"The model no longer behaves as recorded in {report.setting.shown_path}.")
