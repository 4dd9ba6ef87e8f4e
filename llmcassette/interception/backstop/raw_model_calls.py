"""Recognises a model call in the bytes that a client with no transport here, such as `urllib.request`, sends."""

import re
from typing import Any
from weakref import WeakKeyDictionary

from llmcassette import providers
from llmcassette.base.bodies import decode_request_body
from llmcassette.base.exchange import Request

_HEAD = re.compile(rb"POST (/\S*) HTTP/1\.\d\r\n(?:.+\n)*?(?i:host): *([\w.:\[\]-]+)\r\n(?:.+\n)*?\r\n")

_awaiting_body: WeakKeyDictionary[Any, str] = WeakKeyDictionary()  # the URL, by socket


def model_call_in(sock: Any, data: Any) -> Request | None:
    """The call whose body `data` holds. Only the body tells a model's `/chat` from an application's."""
    url, start = _awaiting_body.pop(sock, None), 0
    if head := _HEAD.match(data):
        url, start = f"http://{head[2].decode()}{head[1].decode('latin-1')}", head.end()
    if url is None or not providers.has_model_path(url):
        return None
    if start == len(data):
        _awaiting_body[sock] = url
        return None
    request = Request("POST", url, {}, decode_request_body("", bytes(data[start:])))
    return request if providers.as_model_call(request) else None
