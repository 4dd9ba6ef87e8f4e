"""The sending half of a recorder: guards each live request, and follows it until it can be stored."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, partial
from typing import Any

from llmcassette import providers
from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Request, Response, WireRequest
from llmcassette.base.modes import Mode
from llmcassette.base.text import printable
from llmcassette.comparison.misses import describe_request
from llmcassette.files.format.document import PENDING_SUFFIX
from llmcassette.files.storage import why_unwritable
from llmcassette.guards.guards import Guards, content_of
from llmcassette.matching.canonical import Canonical, canonical, key_of
from llmcassette.matching.decoding import plain_content
from llmcassette.matching.masks import Masker
from llmcassette.matching.repeats import is_distinctive
from llmcassette.providers.fields import retry_number
from llmcassette.recorder import explanation
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.live import Chains, LiveCall, Quotes, Retries
from llmcassette.recorder.placeholders import placeholder_error, without_replayed_cookies
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import REDACTION, is_token_exchange


class Sender:
    def __init__(
        self,
        config: RecorderConfig,
        scrubber: Scrubber,
        masker: Masker,
        supplied: Callable[[], Iterable[Any]],
        filters: Sequence[Callable[[LiveCall, Response], Response]],
    ) -> None:
        self.guards = Guards(config.options, supplied)
        self.chains = Chains()
        self.warnings: dict[str, str] = {}  # one of each kind is enough
        self._config = config
        self._scrubber = scrubber
        self._masker = masker
        self._filters = filters
        self._in_flight: list[LiveCall] = []
        self._retries = Retries()
        self._quotes = Quotes(lambda text: scrubber.redactor.text(text))
        self._redactions_by_key: dict[str, list[str]] = {}

    def admit(self, request: Request, wire: WireRequest) -> LiveCall | CassetteError:
        """The one way out: `request`, redacted and keyed, or else why it must not be sent.

        For a WebSocket's frame, `request` is a turn with that frame alone, and `wire.content` is the frame's data.
        """
        redactor = self._scrubber.redactor
        request = redactor.request(request)
        if problem := self._wire_problem(request, wire):
            return problem
        form = canonical(request)
        masked_values: list[str] = []
        masked = self._masker.apply(form, masked_values)
        if problem := self._objection(request, masked):
            return problem
        self.chains.note_sent(request)
        self._quotes.note_sent(request)
        masked_key = key_of(masked) if self._masker else ""
        call = LiveCall(
            request, key_of(form), retry_number(wire.headers), real_time(), wire.headers, masked_values, masked_key
        )
        call.credentials_known = redactor.credentials_known
        call.capture.rewritten = without_replayed_cookies(wire)
        return call

    def _wire_problem(self, request: Request, wire: WireRequest) -> CassetteError | None:
        mode = self._config.mode
        if problem := placeholder_error(wire, partial(self._is_quote, request), self._how_to_get_secrets):
            return problem
        if (cause := plain_content(wire)[1]) and (mode.writes or mode.compares):
            return CassetteError(
                f"This request was not sent, because it cannot be searched for secrets: {printable(cause)}."
                f"\n  {describe_request(request)}"
            )
        if not is_token_exchange(request) and (link := self.chains.follows_replayed_call(wire)):
            return explanation.broken_chain(request, self._scrubber.redactor.text(link), self._config)
        return None

    def _how_to_get_secrets(self) -> str:
        return f"In mode `record` the application gets the real value:\n  {self._config.record_command(Mode.RECORD)}"

    def _is_quote(self, request: Request, placeholder: str) -> bool:
        """Whether a prompt holds a placeholder that replay did not give, as when a judge reads `cassette.calls`."""
        if not providers.as_model_call(request) or not REDACTION.fullmatch(placeholder):
            return False
        return not self._config.mode.replays or self._scrubber.redactor.secret_of(placeholder) is not None

    def start(self, request: Request, wire: WireRequest) -> LiveCall | CassetteError:
        """Admit an HTTP request, and follow it until it ends."""
        call = self.admit(request, wire)
        if isinstance(call, CassetteError):
            return call
        masked_key = call.masked_key
        if masked_key and any(other.masked_key == masked_key and other.key != call.key for other in self._in_flight):
            self.warnings["concurrent"] = (
                "Requests that were in flight together differ only in what is masked or ignored, so replay may swap "
                f"their answers: {describe_request(call.request)}"
            )
        self._warn_if_only_secrets_differ(call)
        self._retries.note_started(call)
        self._in_flight.append(call)
        return call

    def _objection(self, request: Request, masked: Canonical) -> CassetteError | None:
        problem = None
        if self._config.mode.writes and not is_token_exchange(request):
            problem = self._unwritable or self.guards.before_sending(request, masked, real_time())
        for gate in self._config.before_sending:
            problem = problem or gate(request)
        return problem

    def _warn_if_only_secrets_differ(self, call: LiveCall) -> None:
        if self._scrubber.redactor.has_removed(bool) and not is_token_exchange(call.request):
            redactions = REDACTION.findall(repr(call.request))
            if self._redactions_by_key.setdefault(call.key, redactions) != redactions:
                self.warnings["secrets"] = (
                    "Two requests differ only in a secret, which a cassette does not keep, so replay answers them in "
                    f"the recorded order: {describe_request(call.request)}"
                )

    @cached_property
    def _unwritable(self) -> CassetteError | None:
        cause = why_unwritable(f"{self._config.path}{PENDING_SUFFIX}")
        return CassetteError(f"Cannot record {self._config.path}: {cause}. Nothing was sent.") if cause else None

    def settle(self, *, even_unfinished: bool = False) -> list[CassetteError]:
        """Turn the calls that have ended into exchanges, and return what the guards found in their responses."""
        ended = [call for call in self._in_flight if even_unfinished or call.capture.has_ended]
        problems: list[CassetteError] = []
        for call in ended:
            self._in_flight.remove(call)
            exchange = call.exchange = self.snapshot(call)
            self._quotes.note_ended(call, exchange)
            call.capture.discard()
            self._retries.note_ended(call, exchange)
            problems += self.judge(call)
        return problems

    def judge(self, call: LiveCall) -> list[CassetteError]:
        """Show a call that has become an exchange to the guards and the watchers."""
        exchange = call.exchange
        assert exchange is not None
        problem = (_unreadable(call) or self.guards.after_response(exchange)) if self._config.mode.writes else None
        call.is_refused = problem is not None
        self._warn_of_echo(call, exchange)
        for watcher in self._config.after_receiving:
            watcher(exchange)
        return [problem] if problem else []

    def snapshot(self, call: LiveCall) -> Exchange:
        response, elapsed = call.capture.so_far()
        return Exchange(call.request, self.stored_response(call, response), call.key, elapsed, call.recorded)

    def stored_response(self, call: LiveCall, response: Response) -> Response:
        for filtered in self._filters:
            response = filtered(call, response)
        return self._scrubber.response(response, call.request, call.sent_headers)

    def _warn_of_echo(self, call: LiveCall, exchange: Exchange) -> None:
        if call.masked_values and "echo" not in self.warnings:
            texts = [value for value in content_of(exchange) if isinstance(value, str)]
            for value in dict.fromkeys(call.masked_values):
                if len(value) > 3 and not is_distinctive(value) and any(value in text for text in texts):
                    self.warnings["echo"] = (
                        f"A response repeats the masked value {printable(value)!r}, but may do so by chance. Replay "
                        "may give this old value whatever the request holds then; cassette.remember() would keep the "
                        "two the same."
                    )
                    return


def _unreadable(call: LiveCall) -> CassetteError | None:
    if not call.capture.unreadable:
        return None
    return CassetteError(
        "This response was not recorded, because it cannot be searched for secrets: "
        f"{printable(call.capture.unreadable)}."
        f"\n  {describe_request(call.request)}\nYou can ask for another encoding, with Accept-Encoding: gzip."
    )
