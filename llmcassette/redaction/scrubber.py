"""From what crossed the wire to what may be kept: headers by allow-list, and no secrets."""

import os
import re
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property

from llmcassette.base.exchange import Exchange, Request, Response, StoredToken, WireRequest
from llmcassette.base.options import DEFAULT_OPTIONS, Options
from llmcassette.base.websockets import SUBPROTOCOLS
from llmcassette.redaction import stand_ins
from llmcassette.redaction.headers import cookies_without_values, echoes, keys_in_subprotocols, sent_at, worth_keeping
from llmcassette.redaction.names import meaning_of
from llmcassette.redaction.redactor import Redactor
from llmcassette.redaction.secrets import (
    PROVIDER_KEY_VARIABLES,
    REDACTION,
    credentials_in_environment,
    credentials_in_headers,
    credentials_in_url,
)


def safe_to_show(text: str, options: Options = DEFAULT_OPTIONS) -> str:
    """`text` without secrets, for a message or a report. Inside a block, use its scrubber's `redactor.text`."""
    redactor = Scrubber(options).redactor
    redactor.learn(credentials_in_environment())
    return redactor.text(text)


class Scrubber:
    """Does no work until something needs redacting, which a plain replay never does."""

    def __init__(self, options: Options, redactor: Redactor | None = None) -> None:
        self.options = options
        if redactor:
            self._redactor = redactor
        self._unread: list[tuple[str, dict[str, str]]] = []
        self._carried: dict[str, None] = {}
        self._dead_tokens: dict[str, str] = {}  # so that a token reads the same in every response that has it

    def note(self, wire: WireRequest) -> None:
        self._unread.append((wire.url, wire.headers))

    @property
    def redactor(self) -> Redactor:
        """Knows every credential that this test's requests have carried so far."""
        while self._unread:
            url, headers = self._unread.pop()
            carried = dict.fromkeys([*credentials_in_headers(headers), *credentials_in_url(url)])
            if SUBPROTOCOLS in headers:
                carried |= dict.fromkeys(keys_in_subprotocols(headers[SUBPROTOCOLS]))
            self._carried |= carried
            self._redactor.learn(carried)
        return self._redactor

    @cached_property
    def _redactor(self) -> Redactor:
        redactor = Redactor(self.options.redact)
        # `placeholder_env` may also name an endpoint or a region.
        names = (*PROVIDER_KEY_VARIABLES, *filter(meaning_of, self.options.placeholder_env))
        redactor.learn(os.environ.get(name, "") for name in names)
        return redactor

    def may_be_secret(self, word: str) -> bool:
        """Also for a dummy that a request has carried as its credential, which is too short to be searched for."""
        if not word:
            return False
        is_removed = REDACTION.fullmatch(self.redactor.text(word)) is not None
        return is_removed or word in self._carried or word in credentials_in_environment()

    def response(self, response: Response, request: Request, sent_headers: Mapping[str, str]) -> Response:
        wanted = self.options.keep_headers
        headers = worth_keeping(response.headers, request, wanted)
        if cookies := response.headers.get("set-cookie"):
            self.redactor.learn(credentials_in_headers({"set-cookie": re.sub(";.*", "", cookies)}))
            if kept := cookies_without_values(cookies, response.headers, self.redactor):
                headers.setdefault("set-cookie", kept)  # `keep_headers` keeps the values that are no secrets
        repeated = echoes(response.headers, sent_headers)
        stored = self.redactor.response(replace(response, headers=headers, echoes=repeated), request)
        if self.redactor.has_removed(lambda secret: secret.count(".") == 2):
            stored.tokens = self._tokens_in(stored, sent_at(response.headers) or time.time())
        return stored

    def _tokens_in(self, stored: Response, now: float) -> dict[str, StoredToken]:
        tokens = {}
        for placeholder in dict.fromkeys(found[0] for found in REDACTION.finditer(repr([stored.body, stored.headers]))):
            if token := stand_ins.stored_token(self.redactor.secret_of(placeholder) or "", now):
                tokens[placeholder] = self.redactor.token(token)
        return tokens

    def as_replayed(self, exchange: Exchange) -> Exchange:
        """`exchange` with a dead token for each JSON Web Token. Its life starts now, by the application's clock."""
        response = exchange.response
        if not response.tokens:
            return exchange
        dead = {}
        for placeholder, token in response.tokens.items():
            # Recordings of other tests number their placeholders from 1 too, so the claims tell them apart.
            identity = repr((placeholder, stand_ins.lasting_claims(token)))
            fresh = stand_ins.dead_token(placeholder, token, time.time())
            dead[placeholder] = self._dead_tokens.setdefault(identity, fresh)
        return replace(exchange, response=stand_ins.with_replaced(response, dead))

    def is_clean(self, exchange: Exchange) -> bool:
        scrubbed = self.again(exchange)
        return (scrubbed.request, scrubbed.response) == (exchange.request, exchange.response)

    def again(self, exchange: Exchange) -> Exchange:
        """`exchange` without the secrets that became known after it was made."""
        request = self.redactor.request(exchange.request)
        response = self.redactor.response(exchange.response, request)
        answered = exchange.answered and self.redactor.request(exchange.answered)
        return replace(exchange, request=request, response=response, answered=answered)
