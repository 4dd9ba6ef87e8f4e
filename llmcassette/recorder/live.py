"""A request that was sent, until it is an exchange; and the retries, quotes and chains that link it to others."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from os.path import commonprefix
from urllib.parse import unquote

from llmcassette import providers
from llmcassette.base.bodies import encode_body, parse_json
from llmcassette.base.exchange import Exchange, Request, WireRequest
from llmcassette.base.paths import leaves
from llmcassette.matching.decoding import plain_content
from llmcassette.recorder.plans import Capture, is_transient

_MOST_QUOTABLE = 50  # so that a request costs the same however many came before it
_AROUND = 12  # characters on each side of a difference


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


class Quotes:
    """Keeps a JSON response as text if a later request quotes it as it was spelled, as a tool's `response.text` does.

    JSON otherwise replays in its compact spelling, and that request would then miss.
    """

    def __init__(self, redact: Callable[[str], str]) -> None:
        self._redact = redact
        # Each with its text, and the part of that where the two spellings first differ.
        self._quotable: deque[tuple[LiveCall, str, str]] = deque(maxlen=_MOST_QUOTABLE)

    def note_ended(self, call: LiveCall, exchange: Exchange) -> None:
        request, body = exchange.request, exchange.response.body
        if not isinstance(body, dict | list) or not request.url.startswith("http"):
            return
        if providers.as_model_call(request) or providers.is_resource(request):  # their fields must stay readable
            return
        text, compact = call.capture.content().decode(errors="replace"), encode_body(body)[0].decode()
        if text != compact:
            at = len(commonprefix([text, compact]))
            self._quotable.append((call, text, text[max(0, at - _AROUND) : at + _AROUND]))

    def note_sent(self, request: Request) -> None:
        if not self._quotable:
            return
        said = "\0".join(leaf for _, leaf in leaves(request.body) if isinstance(leaf, str))
        for call, text, telltale in self._quotable:
            if telltale in said and (exchange := call.exchange) and self._says_no_more(text, exchange):
                call.exchange = replace(exchange, response=replace(exchange.response, body=text))

    def _says_no_more(self, text: str, exchange: Exchange) -> bool:
        """What redaction or a filter took out of the stored body must not come back with the text."""
        body = exchange.response.body
        with suppress(ValueError):  # a filter has made JSON of something else
            return not isinstance(body, str) and parse_json(text) == body and self._redact(text) == text
        return False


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
