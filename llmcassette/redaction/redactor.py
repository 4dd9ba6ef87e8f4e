"""Removing secrets from requests and responses, before they are hashed, shown or written."""

import base64
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from enum import Enum, auto
from typing import Any
from urllib.parse import quote, unquote_plus, urlsplit, urlunsplit

from llmcassette import providers
from llmcassette.base.exchange import Body, Form, Request, Response
from llmcassette.base.streams import Stream
from llmcassette.providers.noise import MAYBE_USER_DATA, holds_user_data
from llmcassette.redaction.secrets import (
    REDACTION,
    REDACTION_PREFIX,
    SHAPE_CLUES,
    credential_name,
    credentials_in_links,
    is_base64,
    is_credential,
    looks_random,
    looks_secret,
    shape_for,
)
from llmcassette.redaction.stream_text import Span, rewrite_stream, splice

_BASE64_START = re.compile(r"(data:[\w.+/;=-]{0,100};base64,|(?=[\w+/-]{40}))")
_GRANTS = ("code", "device_code", "assertion")
_LARGEST_DOCUMENT = 2**22
# A name and its value in a form, JSON or XML that was not sent as one.
_PAIR_IN_TEXT = re.compile(r'\b(\w{6,40})(?:=|": ?"|>)([\w.~+/%=-]{8,})')


class _Place(Enum):
    """Where a field is, which decides how much its name says."""

    MODEL_CALL = auto()
    USER_DATA = auto()
    OTHER_CALL = auto()


class Redactor:
    """Replaces each secret by a numbered redaction, such as `__REDACTED_1__`.

    One redactor serves a whole test, so that a secret keeps its number.
    """

    def __init__(self, patterns: Iterable[re.Pattern[str]] = (), *, even_dummies: bool = False) -> None:
        self._even_dummies = even_dummies
        self._patterns = list(patterns)
        self._spellings: dict[str, str] = {}  # of each known credential
        self._numbers: dict[str, int] = {}
        self._taken: set[int] = set()
        self._clean: set[str] = set()

    @property
    def credentials_known(self) -> int:
        return len(self._spellings)

    def learn(self, credentials: Iterable[str]) -> None:
        """Remove these wherever they show from now on."""
        for secret in credentials:
            if (
                secret
                and secret not in self._spellings
                and (self._even_dummies or looks_secret(secret))
                and REDACTION_PREFIX not in secret
            ):
                in_json = json.dumps(secret)[1:-1]
                spellings = (quote(secret, safe="", errors="replace"), in_json, in_json.replace("/", "\\/"), secret)
                self._spellings.update(dict.fromkeys(spellings, secret))
                self._clean.clear()

    def has_removed(self, counts: Callable[[str], bool]) -> bool:
        return any(map(counts, self._numbers))

    def reserve_numbers(self, text: str) -> None:
        """Keep new secrets from taking the number of a redaction that is already in use."""
        self._taken.update(map(int, REDACTION.findall(text)))

    def request(self, request: Request) -> Request:
        is_model_call = providers.as_model_call(request) is not None
        url = self._url(request.url, is_model_call)
        return replace(
            request, url=url, headers=self.value(request.headers), body=self._body(request.body, is_model_call)
        )

    def response(self, response: Response, request: Request) -> Response:
        is_model_call = providers.as_model_call(request) is not None
        body = self._body(response.body, is_model_call)
        headers = {name: self._header(name, value) for name, value in response.headers.items()}
        return replace(response, headers=headers, body=body, error=self.text(response.error))

    def value(self, value: Any) -> Any:
        """Any JSON value, redacted."""
        return self._tree(value, _Place.USER_DATA)

    def text(self, text: str) -> str:
        if text in self._clean:
            return text
        spans = self.spans(text)
        if spans:
            return splice(text, spans)
        if len(text) >= 40 and (document := self._encoded_document(text)):
            return document
        self._clean.add(text)
        return text

    def _encoded_document(self, text: str) -> str | None:
        """A text file sent as base64, if it held a secret. It would be stored decoded, or be as good as that."""
        start = _BASE64_START.match(text) if len(text) < _LARGEST_DOCUMENT else None
        if not start:
            return None
        try:
            plain = base64.b64decode(text[len(start[1]) :], b"-_").decode()
        except ValueError:
            return None
        spans = self.spans(plain)
        return start[1] + base64.b64encode(splice(plain, spans).encode()).decode() if spans else None

    def spans(self, text: str) -> list[Span]:
        """Where the secrets in `text` are, in order and apart, with the redaction for each."""
        found: list[tuple[int, int]] = []
        if "://" in text:
            self.learn(credentials_in_links(text))
        for spelling in self._spellings:
            if spelling in text:
                bounded = re.escape(spelling) if len(spelling) >= 16 else rf"(?<![^\W_]){re.escape(spelling)}(?![^\W_])"
                found += [match.span() for match in re.finditer(bounded, text)]
        if self._patterns or len(text) >= 20:
            if is_base64(text):
                found += [
                    match.span() for match in [shape_for("ya29.").match(text) or shape_for("sk-").match(text)] if match
                ]
            else:
                patterns = [shape_for(clue) for clue in SHAPE_CLUES if clue in text] + self._patterns
                found += [match.span() for pattern in patterns for match in pattern.finditer(text) if match[0]]
        if REDACTION_PREFIX in text:
            self.reserve_numbers(text)
            done = [redaction.span() for redaction in REDACTION.finditer(text)]
            found = [
                (start, end) for start, end in found if not any(low <= start and end <= high for low, high in done)
            ]
        if not found:
            return []
        merged: list[list[int]] = []
        for start, end in sorted(found):
            if merged and start < merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        return [(start, end, self._redaction(text[start:end])) for start, end in merged]

    def _redaction(self, spelling: str) -> str:
        secret = self._spellings.get(spelling, spelling)
        if secret not in self._numbers:
            number = len(self._numbers) + 1
            while number in self._taken:
                number += 1
            self._numbers[secret] = number
            self._taken.add(number)
        return f"{REDACTION_PREFIX}{self._numbers[secret]}__"

    def _credential(self, value: str) -> str:
        scheme, _, token = value.partition(" ")
        if scheme.lower() in ("bearer", "basic", "token") and token:
            return f"{scheme} {self._credential(token)}"
        if REDACTION.fullmatch(value):
            self.reserve_numbers(value)
            return value
        self.learn([value])
        return self._redaction(value)

    def _url(self, url: str, is_model_call: bool) -> str:
        if "?" in url or "@" in url:
            parts = urlsplit(url)
            query = []
            for pair in parts.query.split("&"):
                name, _, value = map(unquote_plus, pair.partition("="))
                if is_model_call and credential_name(name) is not False:
                    self.learn([value])
                else:
                    query.append(
                        f"{pair.partition('=')[0]}={self._credential(value)}" if is_credential(name, value) else pair
                    )
            url = urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query="&".join(query)))
        return self.text(url)

    def _header(self, name: str, value: str) -> str:
        if name in ("location", "link", "x-goog-upload-url"):
            value = re.sub(r"(?<=[?&])([\w-]+)=([^&#>\s]+)", self._query_pair, value)
        return self.text(value)

    def _query_pair(self, pair: re.Match[str]) -> str:
        value = unquote_plus(pair[2])
        return f"{pair[1]}={self._credential(value)}" if is_credential(pair[1], value) else pair[0]

    def _body(self, body: Body, is_model_call: bool) -> Any:
        if isinstance(body, Stream):
            return rewrite_stream(body, self.spans)
        if isinstance(body, str) and not is_model_call:
            self.learn(
                value
                for name, value in _PAIR_IN_TEXT.findall(body)
                if credential_name(name) and looks_random(value.replace("/", "").replace(".", ""))
            )
        if isinstance(body, dict) and "grant_type" in body:
            body = type(body)(
                {
                    name: self._credential(value) if name in _GRANTS and type(value) is str else value
                    for name, value in body.items()
                }
            )
        known = self.credentials_known
        redacted = self._tree(body, _Place.MODEL_CALL if is_model_call else _Place.OTHER_CALL)
        # A credential in a late field may have shown in an earlier one.
        return redacted if self.credentials_known == known else self.value(redacted)

    def _tree(self, node: Any, place: _Place) -> Any:
        """`node` itself if it holds no secret, else a redacted copy."""
        kind = type(node)
        if kind is str:
            return self.text(node)
        if kind is bytes:
            return self._bytes(node)
        if kind is not list and kind is not dict and kind is not Form:
            return node
        copy: Any = None
        step: Any
        clean = self._clean
        for step, child in enumerate(node) if kind is list else node.items():
            child_kind = type(child)
            if child_kind is str:
                if (
                    kind is not list
                    and credential_name(step) is not False
                    and self._holds_credential(node, step, place)
                ):
                    redacted = self._credential(child)
                elif child in clean:
                    continue
                else:
                    redacted = self.text(child)
            elif child_kind is int and self._patterns and (masked := self.text(str(child))) != str(child):
                redacted = masked
            elif child_kind is float or child_kind is int or child is None:
                continue
            else:
                is_users = place is _Place.MODEL_CALL and step in MAYBE_USER_DATA and holds_user_data(node, step)
                redacted = self._tree(child, _Place.USER_DATA if is_users else place)
            if redacted is not child:
                copy = kind(node) if copy is None else copy
                copy[step] = redacted
        result: Any = node if copy is None else copy
        if kind is not list and not clean.issuperset(node) and any(self.text(name) is not name for name in node):
            return kind({self.text(name): child for name, child in result.items()})
        return result

    def _bytes(self, content: bytes) -> bytes:
        # Shapes would match by chance in media, unless the bytes are text in some other encoding.
        if b"\0" not in content[:1024] and len(content) < 2**20:
            text = content.decode("latin-1")
            return splice(text, spans).encode("latin-1") if (spans := self.spans(text)) else content
        for spelling in self._spellings:
            if (encoded := spelling.encode(errors="replace")) in content:
                content = content.replace(encoded, self._redaction(spelling).encode())
        return content

    def _holds_credential(self, node: dict[str, Any], name: str, place: _Place) -> bool:
        value = node[name]
        is_named = credential_name(name) or (name == "key" and credential_name(str(node.get("type"))))
        if place is _Place.OTHER_CALL:
            return bool(value) if is_named else is_credential(name, value) and (looks_random(value) or name != "key")
        if place is _Place.USER_DATA:
            # A model's tool call or a schema may well have a field called `password`.
            return bool(is_named) and looks_random(value)
        # Here `token` is a piece of text in the log probabilities, and a plain word is a dummy.
        is_dummy = not looks_secret(value) and not any(map(str.isdigit, value)) and "pass" not in name.lower()
        return bool(value and (is_named or name.lower() == "authorization")) and (self._even_dummies or not is_dummy)
