"""Removing secrets from requests and responses, before they are hashed, shown or written."""

import base64
import codecs
import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any
from urllib.parse import quote, quote_plus, unquote, unquote_plus, urlsplit, urlunsplit

from llmcassette import providers
from llmcassette.base.exchange import Body, Form, Request, Response, StoredToken
from llmcassette.base.quick_search import quick_search
from llmcassette.base.streams import Stream
from llmcassette.base.turns import WEBSOCKET
from llmcassette.providers.noise import MAYBE_USER_DATA, holds_user_data
from llmcassette.redaction import archives, escapes
from llmcassette.redaction.fields import FieldJudge, Place, login_tokens
from llmcassette.redaction.free_text import (
    FREE_TEXT_CLUES,
    SHAPE_CLUES,
    named_credentials,
    passwords_in_links,
    shapes_at_start,
    shapes_in,
)
from llmcassette.redaction.names import groups_credentials, meaning_of
from llmcassette.redaction.secrets import (
    COOKIE,
    REDACTION,
    REDACTION_PREFIX,
    is_base64,
    is_credential_header,
    is_login_cookie,
    looks_secret,
    without_scheme,
)
from llmcassette.redaction.stand_ins import placeholder_of
from llmcassette.redaction.stream_text import (
    Span,
    fields_of,
    rewrite_fields_named,
    rewrite_stream,
    splice,
)

_BASE64_START = re.compile(r"(data:[\w.+/;=-]{0,100};base64,|(?=[\w+/-]{40}))")
_BASE64_HEAD = re.compile(r"[\w+/-]{40}", re.ASCII)
_QUERY_PAIR = re.compile(r"(?<=[?&#])[\w-]+=[^&#>\s]+")
_OFTEN_ESCAPED = re.compile(r'[^!-~]|["\\]')
_UNDECODED = re.compile("[\udc80-\udcff]")
_GRANTS = ("code", "device_code", "assertion")
_SMALLEST_DOCUMENT, _LARGEST_DOCUMENT = 40, 2**22
_LARGEST_MESSAGE = 2**16
_has_clue = quick_search(rf"{FREE_TEXT_CLUES}|{SHAPE_CLUES}|{escapes.CLUES}|{REDACTION_PREFIX}")
_short_text_has_clue = lru_cache(maxsize=4096)(_has_clue)  # names and settings come again in every test


class Redactor:
    """Replaces each secret by a numbered redaction, such as `__REDACTED_1__`.

    One redactor serves a whole test, so that a secret keeps its number.
    """

    def __init__(self, patterns: Iterable[re.Pattern[str]] = ()) -> None:
        self._patterns = list(patterns)
        self._judge = FieldJudge()
        self._known: dict[str, None] = {}
        # A pattern or a password may hold a quote or a space, which any JSON text or form escapes.
        self._finds_any_character = bool(self._patterns)
        self._redactions: dict[str, str] = {}  # by secret
        self._secrets: dict[str, str] = {}  # by redaction
        self._taken: set[int] = set()
        self._clean: set[str] = set()

    @property
    def credentials_known(self) -> int:
        return len(self._known)

    def learn(self, credentials: Iterable[str]) -> None:
        """Remove these wherever they show from now on."""
        for secret in credentials:
            if secret and secret not in self._known and looks_secret(secret) and REDACTION_PREFIX not in secret:
                self._known[secret] = None
                if _UNDECODED.search(secret):  # some clients send a header as Latin-1
                    self._known[_UNDECODED.sub(lambda byte: chr(ord(byte[0]) - 0xDC00), secret)] = None
                self._finds_any_character |= _OFTEN_ESCAPED.search(secret) is not None
                self._clean.clear()

    def has_removed(self, counts: Callable[[str], bool]) -> bool:
        return any(map(counts, self._redactions))

    def secret_of(self, redaction: str) -> str | None:
        """None for a redaction that this redactor did not make."""
        return self._secrets.get(redaction)

    def reserve_numbers(self, text: str) -> None:
        """Keep new secrets from taking the number of a redaction that is already in use."""
        self._taken.update(map(int, REDACTION.findall(text)))

    def request(self, request: Request) -> Request:
        is_model_call = providers.as_model_call(request) is not None
        if request.method == WEBSOCKET:
            self.learn(login_tokens(request.body))
        url = self._url(request.url, is_model_call)
        headers = {name: self._header(name, value) for name, value in request.headers.items()}
        body = self._body(request.body, is_model_call)
        is_clean = body is request.body and (url, headers) == (request.url, request.headers)
        return request if is_clean else replace(request, url=url, headers=headers, body=body)

    def response(self, response: Response, request: Request) -> Response:
        is_model_call = providers.as_model_call(request) is not None
        known = self.credentials_known
        body = self._body(response.body, is_model_call)
        headers = {name: self._header(name, value) for name, value in response.headers.items()}
        if headers and self.credentials_known != known:  # the body may repeat a credential from a header
            body = self._body(body, is_model_call)
        response = replace(response, headers=headers, body=body, error=self.text(response.error))
        if (turn := response.turn) and turn.media and isinstance(body, Stream):
            # What has no text is a binary frame, which may be anything. The rest is audio.
            media = {at: one if body.events[at] else self._bytes(one) for at, one in turn.media.items()}
            response.turn = replace(turn, media=media)
        if response.tokens:
            response.tokens = {placeholder: self.token(token) for placeholder, token in response.tokens.items()}
        return response

    def token(self, token: StoredToken) -> StoredToken:
        """Its claims are judged like the fields of any API."""
        redacted: StoredToken = self._tree(token, Place.OTHER_CALL)
        return redacted

    def value(self, value: Any) -> Any:
        """Any JSON value, redacted."""
        return self._tree(value, Place.USER_DATA)

    def text(self, text: str) -> str:
        if text in self._clean:
            return text
        if spans := self._all_spans(text):
            return splice(text, spans)
        if len(text) >= _SMALLEST_DOCUMENT and (document := self._encoded_document(text)):
            return document
        self._clean.add(text)
        return text

    def _is_suspect(self, text: str) -> bool:
        """A quick check that most text fails, and that any text with a span to remove passes."""
        if self._finds_any_character:
            return True
        for secret in self._known:
            if secret in text:
                return True
        return _short_text_has_clue(text) if len(text) < 200 else _has_clue(text)

    def _encoded_document(self, text: str) -> str | None:
        """`text` without its secrets if it is a text file in base64 that holds any, since anyone can decode it."""
        start = _BASE64_START.match(text) if len(text) < _LARGEST_DOCUMENT else None
        if not start:
            return None
        try:
            # Media fails on its first bytes. Unlike `bytes.decode`, this call lets them end inside a character.
            if head := _BASE64_HEAD.match(text, start.end()):
                codecs.utf_8_decode(base64.b64decode(head[0], b"-_"))
            plain = base64.b64decode(text[len(start[1]) :], b"-_").decode()
        except ValueError:
            return None
        spans = self._all_spans(plain)
        return start[1] + base64.b64encode(splice(plain, spans).encode()).decode() if spans else None

    def spans(self, text: str) -> list[Span]:
        """Where the secrets in `text` are, in order and apart, with the redaction for each.

        Names are not read, so this suits the text of a whole cassette, whose fields are judged in their own place.
        """
        return self._all_spans(text, reads_names=False)

    def _all_spans(self, text: str, *, reads_names: bool = True) -> list[Span]:
        if not self._is_suspect(text):
            return []
        if is_base64(text):
            found = [escapes.Found(*at, text[slice(*at)]) for at in [*self._known_in(text), *shapes_at_start(text)]]
        else:
            found = escapes.search(
                text, partial(self._in_plain_sight, reads_names), with_spaces=self._finds_any_character
            )
        if REDACTION_PREFIX in text:
            self.reserve_numbers(text)
            found = _outside_redactions(found, text)
        return [(one.start, one.end, self._redaction(one.value)) for one in escapes.joined(found, text)]

    def _in_plain_sight(self, reads_names: bool, text: str) -> list[tuple[int, int]]:
        found = []
        if _has_clue(text):
            for start, end in [*(named_credentials(text) if reads_names else ()), *passwords_in_links(text)]:
                if not self._judge.is_handle(value := unquote(text[start:end])):
                    self.learn([value, text[start:end]])
                    found.append((start, end))
            found += shapes_in(text)
        found += self._known_in(text)
        return found + [match.span() for pattern in self._patterns for match in pattern.finditer(text) if match[0]]

    def _known_in(self, text: str) -> list[tuple[int, int]]:
        return [place for secret in self._known if secret in text for place in _places_of(secret, text)]

    def _redaction(self, secret: str) -> str:
        if placeholder := placeholder_of(secret):  # a token that replay gave has come back
            self.reserve_numbers(placeholder)
            return placeholder
        if secret not in self._redactions:
            number = len(self._redactions) + 1
            while number in self._taken:
                number += 1
            self._taken.add(number)
            self._redactions[secret] = redaction = f"{REDACTION_PREFIX}{number}__"
            self._secrets[redaction] = secret
        return self._redactions[secret]

    def _credential(self, value: str) -> str:
        token = without_scheme(value)
        if token and token != value:
            return value.removesuffix(token) + self._whole(token)
        return self._whole(value)

    def _whole(self, value: str) -> str:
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
                if is_model_call and self._judge.is_key_parameter(name):
                    self.learn([value])
                else:
                    query.append(self._parameter(pair))
            url = urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query="&".join(query)))
        return self.text(url)

    def _header(self, name: str, value: str) -> str:
        if name == "cookie":
            return self._cookies(value)
        if name != "set-cookie" and is_credential_header(name, value):
            return self._credential(value)
        if name == "link":
            self._judge.note_page_link(value)
        if name in ("location", "link", "x-goog-upload-url"):
            value = _QUERY_PAIR.sub(lambda pair: self._parameter(pair[0]), value)
        return self._json_text(value)

    def _cookies(self, cookies: str) -> str:
        def redacted(cookie: re.Match[str]) -> str:
            return f"{cookie[1]}={self._whole(cookie[2])}" if is_login_cookie(cookie[1], cookie[2]) else cookie[0]

        return self.text(COOKIE.sub(redacted, cookies))

    def _parameter(self, pair: str) -> str:
        name, _, value = map(unquote_plus, pair.partition("="))
        if self._judge.parameter(name, value):
            return f"{pair.partition('=')[0]}={self._credential(value)}"
        judged = self._json_fields(value)
        return pair if judged == value else f"{pair.partition('=')[0]}={quote_plus(judged)}"

    def _json_text(self, text: str) -> str:
        return self.text(self._json_fields(text))

    def _json_fields(self, text: str) -> str:
        """If `text` is JSON, its fields are judged and its layout is kept."""
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                value = json.loads(text)
                if self._tree(value, Place.OTHER_CALL) is not value:
                    rewritten = rewrite_fields_named(text, self._if_removed)
                    return text if rewritten == text else rewritten
        return text

    def _if_removed(self, name: str, value: str) -> str:
        """Finds again, in JSON text, a credential too short to be searched for without its name."""
        if value.startswith(("{", "[")):
            value = rewrite_fields_named(value, self._if_removed)
        is_removed = without_scheme(value) in self._redactions and meaning_of(name)
        return self._credential(value) if is_removed else value

    def _stream(self, stream: Stream, place: Place) -> Stream:
        fields, containers = fields_of(stream)
        if any(map(self._judge.is_worth_reading, containers.union(fields))):  # parsing every event is slow
            payloads = list(stream.payloads())
            if stream.framing == "websocket" and place is Place.MODEL_CALL:
                self.learn(login_tokens(payloads))
            if self._tree(payloads, place) is not payloads:
                stream = Stream(stream.framing, [rewrite_fields_named(one, self._if_removed) for one in stream.events])
                fields, _ = fields_of(stream)
        return rewrite_stream(stream, fields, self._all_spans)

    def _body(self, body: Body, is_model_call: bool) -> Any:
        place = Place.MODEL_CALL if is_model_call else Place.OTHER_CALL
        if isinstance(body, Stream):
            return self._stream(body, place)
        if isinstance(body, str):
            return self._json_text(body)
        if isinstance(body, dict) and "grant_type" in body:
            body = type(body)(
                {
                    name: self._credential(value) if name in _GRANTS and type(value) is str else value
                    for name, value in body.items()
                }
            )
        known = self.credentials_known
        redacted = self._tree(body, place)
        # A credential in a late field may have shown in an earlier one.
        return redacted if self.credentials_known == known else self.value(redacted)

    def _tree(self, node: Any, place: Place, parent: str = "") -> Any:
        """`node` itself if it holds no secret, else a redacted copy. `parent` is the name that it stands under."""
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
        is_list = kind is list
        if is_list and len(node) > 16 and set(map(type, node)) == {float}:  # an embedding
            return node
        may_hold_json = place is Place.OTHER_CALL  # in a model call, JSON in a string is a prompt or a tool's data
        judges_all = meaning_of(parent) if is_list else groups_credentials(parent)
        for step, child in enumerate(node) if is_list else node.items():
            child_kind = type(child)
            if child_kind is str:
                if (judges_all or (not is_list and meaning_of(step))) and (
                    named := self._named(node, step, parent, place)
                ):
                    redacted = named
                elif may_hold_json and child.startswith(("{", "[")):
                    redacted = self._json_text(child)
                elif child in clean:
                    continue
                else:
                    redacted = self.text(child)
            elif child_kind is int and self._patterns and (masked := self.text(str(child))) != str(child):
                redacted = masked
            elif child_kind is float or child_kind is int or child is None:
                continue
            else:
                is_users = place is Place.MODEL_CALL and step in MAYBE_USER_DATA and holds_user_data(node, step)
                redacted = self._tree(child, Place.USER_DATA if is_users else place, parent if is_list else step)
            if redacted is not child:
                copy = kind(node) if copy is None else copy
                copy[step] = redacted
        result: Any = node if copy is None else copy
        if is_list or clean.issuperset(node):
            return result
        is_suspect = self._is_suspect("\n".join(node)) or max(map(len, node)) >= _SMALLEST_DOCUMENT
        if is_suspect and any(self.text(name) is not name for name in node):
            return kind({self.text(name): child for name, child in result.items()})
        clean.update(node)
        return result

    def _named(self, node: Any, step: Any, parent: str, place: Place) -> str | None:
        """`node[step]` redacted, if its name makes it a credential."""
        value = node[step]
        if str(step).lower() == "cookie" and "=" in value:
            redacted = self._cookies(value)
        elif self._judge.field(node, step, parent, place):
            redacted = self._credential(value)
        else:
            return None
        return value if redacted == value else redacted

    def _bytes(self, content: bytes) -> bytes:
        if content.startswith(archives.SIGNATURES):
            changed = archives.with_files_changed(content, self._file)
            if changed is not content:
                return changed
        return self._file(content)

    def _file(self, content: bytes) -> bytes:
        # In media a pattern could match by chance, so only bytes that look like text get the full search.
        if encoding := _text_encoding(content):
            text = content.decode(encoding)
            self.learn(login_tokens(text))
            if spans := self._all_spans(text):
                content = splice(text, spans).encode(encoding)
        elif len(content) < _LARGEST_MESSAGE:  # as of protobuf
            text = content.decode("latin-1")
            self.learn(text[start:end] for start, end in shapes_in(text))
        for secret in self._known:
            for spelling in (secret.encode(errors="replace"), quote(secret, safe="", errors="replace").encode()):
                if spelling in content:
                    content = content.replace(spelling, self._redaction(secret).encode())
        return content


def _text_encoding(content: bytes) -> str | None:
    """None for bytes that are no text."""
    if content.startswith(codecs.BOM_UTF16_LE):  # as Windows tools write it
        encoding = "utf-16-le"
    elif b"\0" in (content[:1024] if len(content) < 2**20 else content):
        return None
    else:
        encoding = "utf-8"
    try:
        content.decode(encoding)
    except UnicodeDecodeError:
        return "latin-1" if encoding == "utf-8" else None
    return encoding


def _places_of(secret: str, text: str) -> list[tuple[int, int]]:
    """A short credential counts only as a whole word."""
    places, start = [], text.find(secret)
    while start >= 0:
        end = start + len(secret)
        is_found = len(secret) >= 16 or not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum())
        if is_found:
            places.append((start, end))
        start = text.find(secret, end if is_found else start + 1)
    return places


def _outside_redactions(found: list[escapes.Found], text: str) -> list[escapes.Found]:
    done = [(-1, -1), *(redaction.span() for redaction in REDACTION.finditer(text))]
    return [one for one in found if one.end > done[bisect_right(done, (one.start, len(text))) - 1][1]]
