"""A suite's filters and `before_record_*` hooks."""

import json
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar, cast
from urllib.parse import urlencode

from llmcassette.base.bodies import decode_request_body
from llmcassette.base.exchange import Form, Response, WireRequest
from llmcassette.files.foreign import as_url
from llmcassette.vcr.messages import VcrRequest, content_of, response_dict, response_of, wire_of
from llmcassette.vcr.settings import Settings

_Part = TypeVar("_Part")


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
        if request is not None:
            uri, request.body = _swapped([request.uri, request.body], self.sensitive_data(wire))
            request.uri = as_url(uri)
        return request

    def wire(self, asked: Any, wire: WireRequest) -> WireRequest:
        """What is matched and stored of `wire`. `asked` is what `request` made of it."""
        filtered = wire_of(asked)
        filtered.headers = self.hidden(filtered.headers, wire)
        return filtered

    def response(self, response: Response, wire: WireRequest, content: bytes | None = None) -> Response | None:
        """None means that the suite does not want this call stored."""
        if response.status is None:
            return response
        if response.turn:  # a hook expects an HTTP body
            return replace(response, headers=self.hidden(response.headers, wire))
        result = _through(self._settings.get("before_record_response"), response_dict(response, content))
        if result is None:
            return None
        filtered = response_of(_swapped(result, self.sensitive_data(wire, result)))
        filtered.ending, filtered.compressed = response.ending, response.compressed
        filtered.error = self.hidden(response.error, wire)
        return filtered

    def sent_frame(self, data: bytes, wire: WireRequest) -> bytes | None:
        """A WebSocket's text is filtered as the body of a request would be. None if a hook drops it."""
        headers = wire.headers | {"content-type": "application/json"}
        request = self.request(WireRequest("POST", wire.url, headers, data))
        return None if request is None else wire_of(request).content

    def received_frame(self, data: bytes, wire: WireRequest) -> bytes | None:
        """The same for the server's, as the body of a response."""
        response = response_dict(Response(200, {"content-type": "application/json"}), data)
        result = _through(self._settings.get("before_record_response"), response)
        return None if result is None else self.hidden(content_of(result["body"]["string"]), wire)

    def hidden(self, part: _Part, wire: WireRequest) -> _Part:
        """A part of the call that `wire` began, without the values of `filter_sensitive_data`."""
        return cast(_Part, _swapped(part, self.sensitive_data(wire)))

    def restored(self, part: _Part, wire: WireRequest) -> _Part:
        """A stored part, with those values put back."""
        return cast(_Part, _swapped(part, [(stand_in, value) for value, stand_in in self.sensitive_data(wire)]))

    def learned_too_late(self, response: Response, wire: WireRequest) -> list[str]:
        """The stand-ins of the values that the request holds, but that only its response tells."""
        if response.status is None or response.turn or not any(callable(value) for _, value in self._hidden):
            return []
        late = set(self.sensitive_data(wire, response_dict(response))) - set(self.sensitive_data(wire))
        return [stand_in for value, stand_in in late if value in wire.url or value.encode() in wire.content]

    def sensitive_data(self, wire: WireRequest, response: Any = None) -> list[tuple[str, str]]:
        """Each value to hide, with its stand-in."""
        found = []
        for stand_in, value in self._hidden:
            try:
                value = value(VcrRequest.of(wire), response) if callable(value) else value
            except (TypeError, AttributeError):
                if response is not None:
                    raise
                continue  # it reads the response, which has not come yet
            if stand_in and value:
                found.append((str(value), str(stand_in)))
        return found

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


def _swapped(node: Any, pairs: list[tuple[str, str]]) -> Any:
    """`node` with the first of each pair replaced by the second, in text and bytes at any depth."""
    if pairs and isinstance(node, Mapping):
        return {name: _swapped(child, pairs) for name, child in node.items()}
    if pairs and isinstance(node, list | tuple):
        return [_swapped(child, pairs) for child in node]
    for old, new in pairs if isinstance(node, str | bytes) else ():
        node = node.replace(old, new) if isinstance(node, str) else node.replace(old.encode(), new.encode())
    return node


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
