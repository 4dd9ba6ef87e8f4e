"""Removing secrets from requests and responses: each value is judged by its name, and then searched as text."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import quote_plus, unquote_plus, urlsplit, urlunsplit

from llmcassette import providers
from llmcassette.base.exchange import Body, Form, Request, Response, StoredToken
from llmcassette.base.streams import Stream
from llmcassette.base.websockets import WEBSOCKET
from llmcassette.providers.fields import MAYBE_USER_DATA, holds_user_data
from llmcassette.providers.logprobs import LOGPROBS_FIELDS
from llmcassette.redaction import logprobs
from llmcassette.redaction.fields import FieldContext, login_tokens
from llmcassette.redaction.names import groups_credentials, meaning_of
from llmcassette.redaction.secrets import (
    COOKIE,
    REDACTION,
    is_credential_header,
    is_login_cookie,
    without_scheme,
)
from llmcassette.redaction.stream_text import (
    fields_of,
    rewrite_fields_named,
    rewrite_stream,
)
from llmcassette.redaction.text import TextRedactor

_QUERY_PAIR = re.compile(r"(?<=[?&#])[\w-]+=[^&#>\s]+")
_GRANTS = ("code", "device_code", "assertion")


class Redactor(TextRedactor):
    """Knows where requests and responses keep their names and values."""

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
        redacted: StoredToken = self._tree(token, FieldContext.OTHER_CALL)
        return redacted

    def value(self, value: Any) -> Any:
        """Any JSON value, redacted."""
        return self._tree(value, FieldContext.USER_DATA)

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
                if self._tree(value, FieldContext.OTHER_CALL) is not value:
                    rewritten = rewrite_fields_named(text, self._if_removed)
                    return text if rewritten == text else rewritten
        return text

    def _if_removed(self, name: str, value: str) -> str:
        """Finds again, in JSON text, a credential too short to be searched for without its name."""
        if value.startswith(("{", "[")):
            value = rewrite_fields_named(value, self._if_removed)
        is_removed = without_scheme(value) in self._redactions and meaning_of(name)
        return self._credential(value) if is_removed else value

    def _stream(self, stream: Stream, context: FieldContext) -> Stream:
        fields, containers = fields_of(stream)
        if any(map(self._judge.is_worth_reading, containers.union(fields))):  # parsing every event is slow
            payloads = list(stream.payloads())
            if stream.framing == "websocket" and context is FieldContext.MODEL_CALL:
                self.learn(login_tokens(payloads))
            if self._tree(payloads, context) is not payloads:
                stream = Stream(stream.framing, [rewrite_fields_named(one, self._if_removed) for one in stream.events])
                fields, _ = fields_of(stream)
        if not LOGPROBS_FIELDS.isdisjoint(containers):
            stream = logprobs.rewrite_events(stream, self._all_spans)
            fields, _ = fields_of(stream)
        return rewrite_stream(stream, fields, self._all_spans)

    def _body(self, body: Body, is_model_call: bool) -> Any:
        context = FieldContext.MODEL_CALL if is_model_call else FieldContext.OTHER_CALL
        if isinstance(body, Stream):
            return self._stream(body, context)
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
        redacted = self._tree(body, context)
        # A credential in a late field may have shown in an earlier one.
        return redacted if self.credentials_known == known else self.value(redacted)

    def _tree(self, node: Any, context: FieldContext, parent: str = "") -> Any:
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
        may_hold_json = (
            context is FieldContext.OTHER_CALL
        )  # in a model call, JSON in a string is a prompt or a tool's data
        judges_all = meaning_of(parent) if is_list else groups_credentials(parent)
        for step, child in enumerate(node) if is_list else node.items():
            child_kind = type(child)
            if child_kind is str:
                if (judges_all or (not is_list and meaning_of(step))) and (
                    named := self._named(node, step, parent, context)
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
            elif step in LOGPROBS_FIELDS:
                redacted = self._tree(logprobs.rewrite_value(child, self._all_spans), context, step)
            else:
                is_users = (
                    context is FieldContext.MODEL_CALL and step in MAYBE_USER_DATA and holds_user_data(node, step)
                )
                redacted = self._tree(
                    child, FieldContext.USER_DATA if is_users else context, parent if is_list else step
                )
            if redacted is not child:
                copy = kind(node) if copy is None else copy
                copy[step] = redacted
        result: Any = node if copy is None else copy
        if is_list or clean.issuperset(node):
            return result
        if self._has_secret_among(node):
            return kind({self.text(name): child for name, child in result.items()})
        return result

    def _named(self, node: Any, step: Any, parent: str, context: FieldContext) -> str | None:
        """`node[step]` redacted, if its name makes it a credential."""
        value = node[step]
        if str(step).lower() == "cookie" and "=" in value:
            redacted = self._cookies(value)
        elif self._judge.field(node, step, parent, context):
            redacted = self._credential(value)
        else:
            return None
        return value if redacted == value else redacted
