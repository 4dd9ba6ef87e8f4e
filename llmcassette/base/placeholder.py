"""The stand-in for an API key during replay."""

from collections.abc import Iterable

from llmcassette.base.errors import CassetteError

PLACEHOLDER = "llmcassette-placeholder-key"


def placeholder_error(url: str, header_values: Iterable[str]) -> CassetteError | None:
    """Why a request must not go live, if it carries the placeholder."""
    if PLACEHOLDER not in url and PLACEHOLDER not in "\n".join(header_values):
        return None
    return CassetteError(
        "This client holds llmcassette's placeholder instead of an API key, so its request was not sent. It was built "
        "during replay, while the key's environment variable was unset. Set the real key before the run, or build a "
        "new client for live calls."
    )
