"""A request that was sent, until it is an exchange; and the retries and server-side chains that link it to others."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from urllib.parse import unquote

from llmcassette import providers
from llmcassette.base.exchange import Exchange, Request, WireRequest
from llmcassette.matching.decoding import plain_content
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
                earlier.exchange = replace(earlier.exchange, retried=True)


class Chains:
    def __init__(self) -> None:
        self._replayed: set[str] = set()
        self._live_conversations: set[str] = set()

    def note_replayed(self, exchange: Exchange) -> None:
        self._replayed |= providers.issued_ids(exchange)
        if conversation := providers.conversation_of(exchange.request):
            self._replayed.add(conversation)

    def note_sent(self, request: Request) -> None:
        if conversation := providers.conversation_of(request):
            self._live_conversations.add(conversation)

    def follows_live_call(self, request: Request) -> str | None:
        """The conversation that `request` continues, if a live call has changed it since it was recorded."""
        conversation = providers.conversation_of(request)
        return conversation if conversation in self._live_conversations else None

    def follows_replayed_call(self, wire: WireRequest) -> str | None:
        """An id in `wire` that came from a replayed call. The live server may not know it."""
        if not self._replayed:
            return None
        url, (content, _) = unquote(wire.url), plain_content(wire)
        for name in sorted(self._replayed):
            if f'"{name}"'.encode() in content or (len(name) > 5 and (name in url or name.encode() in content)):
                return name
        return None
