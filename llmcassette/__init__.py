"""Record an application's LLM calls once, and replay them in tests: offline, free, the same every time.

PYTEST_DONT_REWRITE
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from llmcassette.base.errors import (
    CassetteConfigError,
    CassetteDrift,
    CassetteError,
    CassetteFormatError,
    CassetteMiss,
    CassetteWarning,
    TimestampLeak,
    UnpinnedModel,
)

if TYPE_CHECKING:
    from llmcassette.api.block import current_cassette
    from llmcassette.api.cassette import Cassette, load
    from llmcassette.api.opener import child_env, llm_cassette
    from llmcassette.api.recorded import recorded
    from llmcassette.base.calls import Call, ToolCall, Usage
    from llmcassette.base.exchange import Request, Response

__all__ = [
    "Call",
    "Cassette",
    "CassetteConfigError",
    "CassetteDrift",
    "CassetteError",
    "CassetteFormatError",
    "CassetteMiss",
    "CassetteWarning",
    "Request",
    "Response",
    "TimestampLeak",
    "ToolCall",
    "UnpinnedModel",
    "Usage",
    "child_env",
    "current_cassette",
    "llm_cassette",
    "load",
    "recorded",
]

# Imported on first use: pytest loads this package in every project where it is installed.
_HOMES = {
    "Call": "base.calls",
    "ToolCall": "base.calls",
    "Usage": "base.calls",
    "Request": "base.exchange",
    "Response": "base.exchange",
    "Cassette": "api.cassette",
    "load": "api.cassette",
    "child_env": "api.opener",
    "current_cassette": "api.block",
    "llm_cassette": "api.opener",
    "recorded": "api.recorded",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return __all__
