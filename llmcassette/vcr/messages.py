"""Requests and responses in the shapes that a suite's hooks, matchers and tests expect of vcrpy."""

from collections.abc import Iterator, Mapping, MutableMapping
from http.client import responses
from typing import Any
from urllib.parse import ParseResult, parse_qsl, urlencode, urlparse

from llmcassette.base.bodies import decode_response_body, encode_body
from llmcassette.base.exchange import Form, Request, Response, WireRequest
from llmcassette.base.headers import as_spelled, merged
from llmcassette.base.urls import host_and_port
from llmcassette.matching.decoding import plain_content


class Headers(dict[str, Any]):
    """A real dict, as vcrpy's are, with the names as they were sent. They are found in any letter case."""

    def __init__(self, headers: Any = ()) -> None:
        self.update(headers)

    def _spelled(self, name: str) -> str:
        return next((one for one in self if one.lower() == name.lower()), name)

    def __getitem__(self, name: str) -> Any:
        return super().__getitem__(self._spelled(name))

    def __setitem__(self, name: str, value: Any) -> None:
        super().__setitem__(self._spelled(name), value)

    def __delitem__(self, name: str) -> None:
        super().__delitem__(self._spelled(name))

    def __contains__(self, name: object) -> bool:
        return super().__contains__(self._spelled(str(name)))

    def __iter__(self) -> Iterator[str]:
        return iter(list(super().__iter__()))  # hooks delete headers while they loop

    def pop(self, name: str, *default: Any) -> Any:
        return super().pop(self._spelled(name), *default)

    # Those of `dict` would pass by the methods above.
    get: Any = MutableMapping.get
    items: Any = MutableMapping.items
    keys: Any = MutableMapping.keys
    setdefault: Any = MutableMapping.setdefault
    update: Any = MutableMapping.update

    def copy(self) -> "Headers":
        return Headers(self)


class VcrRequest:
    def __init__(self, method: str, uri: str, body: Any, headers: Any) -> None:
        self.method, self.uri, self.body, self.headers = method, uri, body, headers

    def __setattr__(self, name: str, value: Any) -> None:
        """As under vcrpy, the next hook finds bytes and headers, whatever this one has set."""
        if name == "body" and isinstance(value, str):
            value = value.encode()
        super().__setattr__(name, Headers(value) if name == "headers" else value)

    @classmethod
    def of(cls, wire: WireRequest) -> "VcrRequest":
        content, is_unreadable = plain_content(wire)  # it is stored decompressed, so the filters must see it so
        request = cls(wire.method, wire.url, content or None, as_spelled(wire.headers))
        if not is_unreadable:
            request.headers.pop("content-encoding", None)
        return request

    @classmethod
    def of_stored(cls, request: Request) -> "VcrRequest":
        body = urlencode(request.body, doseq=True) if isinstance(request.body, Form) else request.body
        content_type = {"content-type": request.content_type or "application/json"} if body else {}
        return cls(request.method, request.url, b"".join(encode_body(body)) or None, request.headers | content_type)

    def __repr__(self) -> str:
        return f"<Request ({self.method}) {self.uri}>"

    @property
    def parsed_uri(self) -> ParseResult:
        return urlparse(self.uri)

    @property
    def body_bytes(self) -> bytes:
        return content_of(self.body)

    url = property(lambda self: self.uri)
    scheme = protocol = property(lambda self: self.parsed_uri.scheme)
    host = property(lambda self: self.parsed_uri.hostname)
    port = property(lambda self: host_and_port(self.uri)[1])
    path = property(lambda self: self.parsed_uri.path)
    query = property(lambda self: sorted(parse_qsl(self.parsed_uri.query, keep_blank_values=True)))


def wire_of(request: Any) -> WireRequest:
    """`request` is whatever a hook returned, which may be one of vcrpy's own."""
    return WireRequest(request.method.upper(), request.uri, _headers(request.headers), content_of(request.body))


def response_dict(response: Response, content: bytes | None = None) -> dict[str, Any]:
    """`content` is the body as it came, if that is known. It is already decompressed."""
    content = b"".join(encode_body(response.body)) if content is None else content
    headers: dict[str, list[str]] = {}
    for name, value in as_spelled(response.headers):
        if name.lower() not in ("content-encoding", "transfer-encoding"):
            headers.setdefault(name, []).append(value)
    status = {"code": response.status, "message": responses.get(response.status or 0, "")}
    return {"status": status, "headers": Headers(headers), "body": {"string": content}}


def response_of(response: Mapping[str, Any]) -> Response:
    headers, content = _headers(response.get("headers") or {}), content_of((response.get("body") or {}).get("string"))
    if content:  # a hook may have changed the body, and the transports work the length out again
        headers.pop("content-length", None)
    return Response(response["status"]["code"], headers, decode_response_body(headers.get("content-type", ""), content))


def _headers(headers: Mapping[str, Any]) -> dict[str, str]:
    listed = ((name, value if isinstance(value, list | tuple) else [value]) for name, value in headers.items())
    return merged((name, one if isinstance(one, bytes) else str(one)) for name, values in listed for one in values)


def content_of(body: Any) -> bytes:
    return b"".join(encode_body(body.read() if hasattr(body, "read") else body))
