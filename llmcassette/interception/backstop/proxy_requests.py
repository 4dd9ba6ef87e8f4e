"""Recognises the bytes with which a client asks an HTTP or SOCKS5 proxy for another host."""

import ipaddress
import re
from typing import Any

from llmcassette.base.urls import host_and_port

_REQUEST = re.compile(
    rb"CONNECT (?P<tunnel>\S+) HTTP/1\."
    rb"|[A-Z]{3,7} (?P<url>https?://\S+) HTTP/1\."
    rb"|\x05\x01\x00(?:\x01(?P<v4>.{4})|\x04(?P<v6>.{16})|\x03.(?P<name>[\w.-]+))(?P<port>..)\Z",
    re.DOTALL,
)


def proxied_address(data: Any) -> tuple[str, int] | None:
    try:
        found = _REQUEST.match(data)
        if found is None:
            return None
        if found["port"]:
            host = found["name"].decode() if found["name"] else str(ipaddress.ip_address(found["v4"] or found["v6"]))
            return host.lower(), int.from_bytes(found["port"])
        return host_and_port((found["url"] or b"https://" + found["tunnel"]).decode("latin-1"))
    except (TypeError, ValueError):  # the socket or the proxy will say what is wrong with it
        return None
