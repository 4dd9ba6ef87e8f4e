"""A suite's filters and `before_record_*` hooks."""

import json
from collections.abc import Callable, Iterable, Mapping
from typing import Any
from urllib.parse import urlencode

from llmcassette.base.bodies import decode_request_body
from llmcassette.base.exchange import Form, Response, WireRequest
from llmcassette.foreign.reader import as_url
from llmcassette.vcr_suites.messages import VcrRequest, response_dict, response_of
from llmcassette.vcr_suites.settings import Settings


class Filters:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        hidden = settings.get("filter_sensitive_data")
        self._hidden: list[tuple[Any, Any]] = list(hidden.items() if isinstance(hidden, Mapping) else hidden)

    def request(self, wire: WireRequest) -> Any:
        """As a hook leaves it. None means that the suite wants nothing to do with this request."""
        get = self._settings.get
        request: Any = VcrRequest.of(wire)
        if self._settings.ignores(request.host):
            return None
        for name, value in _replacements(get("filter_headers")).items():
            if name in request.headers:
                request.headers.update(_replaced([(name, request.headers.pop(name))], {name: value}, request))
        if parameters := _replacements(get("filter_query_parameters")):
            query = urlencode(_replaced(request.query, parameters, request))
            request.uri = request.parsed_uri._replace(query=query).geturl()
        if (fields := _replacements(get("filter_post_data_parameters"))) and request.body:
            self._filter_body(request, fields)
        request = _through(get("before_record_request") or get("before_record"), request)
        if request is not None and self._hidden:
            request.uri, request.body = self._hide(request.uri, request), self._hide(request.body, request)
        if request is not None:
            request.uri = as_url(request.uri)
        return request

    def response(self, response: Response, content: bytes | None = None) -> Response | None:
        """None means that the suite does not want this call stored."""
        if response.status is None or response.turn:  # a hook expects an HTTP body
            return response
        result = _through(self._settings.get("before_record_response"), response_dict(response, content))
        if result is None:
            return None
        if self._hidden and result.get("body"):
            result["body"]["string"] = self._hide(result["body"].get("string"), None, result)
        filtered = response_of(result)
        filtered.ending, filtered.error, filtered.compressed = response.ending, response.error, response.compressed
        return filtered

    def hidden(self, chunk: bytes, request: Any) -> bytes:
        """A piece of a body, without the values of `filter_sensitive_data`."""
        return bytes(self._hide(chunk, request))

    def restored(self, chunk: bytes, request: Any) -> bytes:
        """A piece of a stored body, with what `filter_sensitive_data` hid put back."""
        for stand_in, value in self._values(request, None):
            chunk = chunk.replace(stand_in.encode(), value.encode())
        return chunk

    def _hide(self, text: Any, request: Any, response: Any = None) -> Any:
        for stand_in, value in self._values(request, response) if text else ():
            pair = (value.encode(), stand_in.encode()) if isinstance(text, bytes) else (value, stand_in)
            text = text.replace(*pair)
        return text

    def _values(self, request: Any, response: Any) -> list[tuple[str, str]]:
        found = ((name, value(request, response) if callable(value) else value) for name, value in self._hidden)
        return [(str(name), str(value)) for name, value in found if name and value]

    def _filter_body(self, request: VcrRequest, fields: dict[str, Any]) -> None:
        def filtered(node: Any, is_top: bool = False) -> Any:
            if not is_top and not self._settings.get("filter_nested_post_data_parameters"):
                return node
            if isinstance(node, dict):
                return type(node)((name, filtered(child)) for name, child in _replaced(node.items(), fields, request))
            return list(map(filtered, node)) if isinstance(node, list) else node

        body = decode_request_body(request.headers.get("content-type", ""), request.body)
        # vcrpy writes JSON anew even if nothing was filtered, and a suite's matcher may compare the bytes.
        if (result := filtered(body, is_top=True)) == body and type(body) is not dict:
            return
        if isinstance(result, Form):  # an upload's files become text in it, which still tells one from another
            request.body = urlencode(result, doseq=True).encode()
            request.headers["content-type"] = "application/x-www-form-urlencoded"
        else:
            request.body = json.dumps(result).encode()


def _replacements(entries: Iterable[Any]) -> dict[str, Any]:
    """An entry is a name to remove, or a name with its replacement."""
    return dict(tuple(entry) if isinstance(entry, tuple | list) else (entry, None) for entry in entries or ())


def _replaced(pairs: Iterable[tuple[str, Any]], replacements: dict[str, Any], request: Any) -> list[tuple[str, Any]]:
    result = []
    for name, value in pairs:
        new = replacements.get(name, value)
        new = new(key=name, value=value, request=request) if callable(new) else new
        if new is not None or name not in replacements:
            result.append((name, new))
    return result


def _through(hooks: Callable[[Any], Any] | Iterable[Callable[[Any], Any]] | None, message: Any) -> Any:
    for hook in [hooks] if callable(hooks) else hooks or ():
        message = None if message is None else hook(message)
    return message
