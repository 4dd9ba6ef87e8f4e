"""Pieces of HTTP/1.1. A response is given as bytes to the libraries whose own parser builds what their caller gets."""

import re
from collections.abc import Iterable, Iterator
from http.client import responses

from llmcassette.base.exchange import WireRequest
from llmcassette.base.headers import as_pairs, header_bytes
from llmcassette.recorder.plans import Playback

CHUNKED = ("transfer-encoding", "chunked")
ENCODING_HEADERS = ("content-encoding", "content-length")  # false once a body is decoded
LAST_CHUNK = b"0\r\n\r\n"
_LINE_BREAK = re.compile(r"[\r\n]")


def origin(scheme: str, host: str, port: int | None) -> str:
    """The start of a URL, which leaves the scheme's usual port out."""
    if ":" in host and "[" not in host:
        host = f"[{host}]"
    usual_port = 443 if scheme in ("https", "wss") else 80
    return f"{scheme}://{host}" if port in (None, usual_port) else f"{scheme}://{host}:{port}"


def opens_websocket(wire: WireRequest) -> bool:
    return wire.headers.get("upgrade", "").lower() == "websocket"


def head(status: int, reason: str, headers: Iterable[tuple[str, str]]) -> bytes:
    lines = [f"HTTP/1.1 {status} {reason}", *(_LINE_BREAK.sub(" ", f"{name}: {value}") for name, value in headers)]
    return header_bytes("\r\n".join([*lines, "", ""]))


def chunked(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Without the empty chunk that ends a body."""
    return (b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks if chunk)


def is_whole(playback: Playback) -> bool:
    """Whether the body has a known length and an ordinary end."""
    return not (playback.is_stream or playback.failure or playback.past_the_end)


def replayed_headers(playback: Playback) -> list[tuple[str, str]]:
    """The recorded headers, with the body's length if it is known. The answer to a HEAD request has its own."""
    headers = as_pairs(playback.headers)
    if is_whole(playback) and "content-length" not in playback.headers:
        headers.append(("content-length", str(sum(map(len, playback.chunks)))))
    return headers


def replayed_head(playback: Playback) -> bytes:
    assert playback.status is not None
    framing = [] if is_whole(playback) or "content-length" in playback.headers else [CHUNKED]
    return head(playback.status, responses.get(playback.status, ""), replayed_headers(playback) + framing)
