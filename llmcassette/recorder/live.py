"""A request that was sent, from when it leaves until it is an exchange that could be stored."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

from llmcassette.base.exchange import Exchange, Request
from llmcassette.recorder.plans import Capture, is_transient


@dataclass(slots=True, eq=False)
class LiveCall:
    request: Request
    key: str
    attempt: int | None
    sent_at: float
    sent_headers: dict[str, str]
    masked_values: list[str] = field(default_factory=list)
    masked_key: str = ""
    capture: Capture = field(default_factory=Capture)
    exchange: Exchange | None = None  # once it has ended
    credentials_known: int = 0  # how many when it was redacted
    retry: "LiveCall | None" = None
    is_refused: bool = False
    is_filtered_out: bool = False  # by a hook of a vcrpy suite

    @property
    def recorded(self) -> str:
        return datetime.fromtimestamp(self.sent_at, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    @property
    def was_overcome(self) -> bool:
        """Whether this was a passing error that the SDK's own retries got beyond."""
        last = self
        while last.retry:
            last = last.retry
        if last is self or not self.exchange or not is_transient(self.exchange.response.status):
            return False
        status = last.exchange.response.status if last.exchange else 200
        return status is not None and not is_transient(status)


class Retries:
    """Links each retry to the failed attempt that it repeats."""

    def __init__(self) -> None:
        self._failed: dict[tuple[str, int], list[LiveCall]] = {}

    def note_ended(self, call: LiveCall, exchange: Exchange) -> None:
        if call.attempt is not None and (not exchange.response.ok or exchange.response.ending):
            self._failed.setdefault((call.key, call.attempt), []).append(call)

    def note_started(self, call: LiveCall) -> None:
        if call.attempt and (failed := self._failed.get((call.key, call.attempt - 1))):
            earlier = failed.pop()
            earlier.retry = call
            if earlier.exchange:
                earlier.exchange.retried = True
