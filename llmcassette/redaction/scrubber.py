"""From what crossed the wire to what may be kept: headers by allow-list, and no secrets."""

import os
import re
from dataclasses import replace
from fnmatch import fnmatchcase
from functools import cached_property

from llmcassette.base.exchange import Exchange, Request, Response, WireRequest
from llmcassette.base.options import Options
from llmcassette.redaction.redactor import Redactor
from llmcassette.redaction.secrets import PROVIDER_KEY_VARIABLES, credentials_in_headers, credentials_in_url

# Those that an SDK acts on or passes to its caller.
_KEPT_HEADERS = re.compile(
    "content-type|content-range|content-disposition|location|link|www-authenticate|retry-after|retry-after-ms"
    "|x-should-retry|openai-poll-after-ms|x-goog-upload-(?:url|status)|x-request-id|request-id|x-amzn-requestid"
    "|x-amzn-errortype|x-amzn-bedrock-(?:content-type|.*-token-count)|x-model-deprecation-timestamp"
)
# A body is stored decoded, so these would be false on replay.
_FRAMING_HEADERS = frozenset({"content-encoding", "content-length", "transfer-encoding"})


class Scrubber:
    """Does no work until something needs redacting, which a plain replay never does."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._unread: list[tuple[str, dict[str, str]]] = []
        self._carried: dict[str, None] = {}

    def note(self, wire: WireRequest) -> None:
        self._unread.append((wire.url, wire.headers))

    @property
    def redactor(self) -> Redactor:
        """Knows every credential that this test's requests have carried so far."""
        while self._unread:
            url, headers = self._unread.pop()
            carried = dict.fromkeys([*credentials_in_headers(headers), *credentials_in_url(url)])
            self._carried |= carried
            self._redactor.learn(carried)
        return self._redactor

    @cached_property
    def _redactor(self) -> Redactor:
        redactor = Redactor(self._options.redact)
        redactor.learn(os.environ.get(name, "") for name in PROVIDER_KEY_VARIABLES)
        return redactor

    def with_dummies_redacted(self, request: Request) -> Request:
        """For matching only: a test key too short to be taken for a secret may stand where a real one was recorded."""
        redacted = self.redactor.request(request)
        strict = Redactor(even_dummies=True)
        strict.reserve_numbers(repr(redacted))
        strict.learn(self._carried)
        return strict.request(redacted)

    def response(self, response: Response, request: Request) -> Response:
        self.redactor.learn(credentials_in_headers({"set-cookie": response.headers.get("set-cookie", "")}))
        # With no body to measure, this header is the answer.
        is_length_asked = request.method == "HEAD" and "content-encoding" not in response.headers
        wanted = [name.lower() for name in self._options.keep_headers]
        headers = {
            name: value
            for name, value in sorted(response.headers.items())
            if _KEPT_HEADERS.fullmatch(name)
            or (is_length_asked and name == "content-length")
            or (wanted and name not in _FRAMING_HEADERS and any(fnmatchcase(name, glob) for glob in wanted))
        }
        return self.redactor.response(replace(response, headers=headers), request)

    def is_clean(self, exchange: Exchange) -> bool:
        scrubbed = self.again(exchange)
        return (scrubbed.request, scrubbed.response) == (exchange.request, exchange.response)

    def again(self, exchange: Exchange) -> Exchange:
        """`exchange` without the secrets that became known after it was made."""
        request = self.redactor.request(exchange.request)
        return replace(exchange, request=request, response=self.redactor.response(exchange.response, request))
