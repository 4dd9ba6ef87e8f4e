"""urllib3 1.26 and 2, and with it `requests` and botocore.

The patch lies beneath urllib3's retries and redirects, so each attempt and each hop is an exchange, as with httpx.
"""

import http.client
import io
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain
from typing import Any

from llmcassette.base.exchange import Ending, WireRequest
from llmcassette.interception import dispatch
from llmcassette.interception.patching import wrap
from llmcassette.interception.transports import http1
from llmcassette.recorder.plans import Capture, Playback, Step

_READ_SIZE = 2**16
_TUNNEL = "_llmcassette_tunnel"


def patch(urllib3: Any) -> None:
    wrap(urllib3.HTTPConnectionPool, "_make_request", partial(_intercept, urllib3))
    wrap(urllib3.HTTPSConnectionPool, "_prepare_proxy", _put_off_tunnel)


def _put_off_tunnel(original: Any) -> Any:
    """urllib3 opens a proxy's tunnel before the request is seen, when it is not yet known whether any is needed."""

    def prepare_proxy(pool: Any, connection: Any) -> None:
        if dispatch.current_scope() and not _is_for_vcrpy(connection):
            setattr(connection, _TUNNEL, original)
        else:
            original(pool, connection)

    return prepare_proxy


def _is_for_vcrpy(connection: Any) -> bool:
    """vcrpy replays from beneath this patch, so a test that has only its cassette is left to it."""
    return hasattr(connection, "real_connection") and dispatch.find_scope() is None


def _intercept(urllib3: Any, original: Any) -> Any:
    is_version_1 = urllib3.__version__.startswith("1.")  # its pools deal in the responses of `http.client`

    def make_request(pool: Any, connection: Any, method: str, target: str, *args: Any, **options: Any) -> Any:
        open_tunnel = vars(connection).pop(_TUNNEL, None)

        def send(**changes: Any) -> Any:
            if open_tunnel:
                open_tunnel(pool, connection)
            return original(pool, connection, method, target, *args, **(options | changes))

        if _is_for_vcrpy(connection):
            return send()
        headers = http1.merged((_text(name), _text(value)) for name, value in (options.get("headers") or {}).items())
        wire = WireRequest(method, _url(pool, target), headers, is_body_read=False)
        plan = dispatch.plan_for(wire)
        if plan is Step.READ_BODY:
            if options.get("body") is not None:
                # As each version would encode text, since the length is already declared.
                is_latin_1 = is_version_1 and not options.get("chunked")
                options["body"] = _content(options["body"], "latin-1" if is_latin_1 else "utf-8")
            plan = dispatch.plan_for(wire.with_body(options.get("body") or b""))
        if isinstance(plan, Step):
            with dispatch.FlagOn(dispatch.is_let_through):
                return send()
        if isinstance(plan, Capture):
            with dispatch.FlagOn(dispatch.is_sending), _noting_failure(urllib3, plan):
                if is_version_1:
                    live = urllib3.HTTPResponse.from_httplib(send(), preload_content=False, request_method=method)
                else:
                    live = send(preload_content=False, response_conn=None)
            source = _captured(urllib3, plan, live)
        else:
            source = _replayed(plan, partial(_failure, urllib3, pool, connection, target))
        response = _Response(source, method=method)  # type: ignore[arg-type]
        response.begin()
        return response if is_version_1 else _wrapped(urllib3, response, pool, method, target, options)

    return make_request


def _url(pool: Any, target: str) -> str:
    if not target.startswith("/"):  # a proxy is given the whole URL
        return target
    host = f"[{pool.host}]" if ":" in pool.host and "[" not in pool.host else pool.host
    port = "" if pool.port in (None, 443 if pool.scheme == "https" else 80) else f":{pool.port}"
    return f"{pool.scheme}://{host}{port}{target}"


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _content(body: Any, encoding: str) -> bytes:
    if hasattr(body, "read"):
        return _content(iter(lambda: body.read(_READ_SIZE) or None, None), encoding)
    if isinstance(body, str):
        return body.encode(encoding)
    try:
        return body if isinstance(body, bytes) else bytes(memoryview(body))
    except TypeError:
        return b"".join(_content(chunk, encoding) for chunk in body)


def _wrapped(urllib3: Any, response: Any, pool: Any, method: str, target: str, options: dict[str, Any]) -> Any:
    return urllib3.HTTPResponse(
        body=response,
        headers=urllib3.HTTPHeaderDict(response.msg.items()),
        status=response.status,
        version=response.version,
        reason=response.reason,
        original_response=response,
        pool=pool,
        connection=options.get("response_conn"),
        retries=options.get("retries"),
        request_method=method,
        request_url=target,
        **{name: options.get(name, True) for name in ("preload_content", "decode_content", "enforce_content_length")},
    )


class _Response(http.client.HTTPResponse):
    def flush(self) -> None:
        """Nothing is ever written, and the garbage collector may have closed the source first."""


class _Source(io.RawIOBase):
    """What `http.client` takes for a socket. A piece is fetched only when the caller needs it."""

    def __init__(self, pieces: Iterator[bytes], on_close: Callable[[], None] = lambda: None) -> None:
        self._pieces = pieces
        self._on_close = on_close
        self._rest = memoryview(b"")

    def makefile(self, mode: str) -> io.BufferedReader:
        return io.BufferedReader(self)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size

    def close(self) -> None:
        super().close()
        self._on_close()


def _replayed(playback: Playback, failure: Callable[[Playback], Exception]) -> _Source:
    def pieces() -> Iterator[bytes]:
        if playback.status is not None:
            yield http1.replayed_head(playback)
            yield from playback.chunks if http1.is_whole(playback) else http1.chunked(playback.chunks)
        if playback.past_the_end:
            playback.past_the_end()
        if playback.failure or playback.status is None:
            if playback.stall:
                time.sleep(playback.stall)
            raise failure(playback)
        if not http1.is_whole(playback):
            yield http1.LAST_CHUNK

    return _Source(pieces())


def _failure(urllib3: Any, pool: Any, connection: Any, target: str, playback: Playback) -> Any:
    errors, message = urllib3.exceptions, playback.message
    if playback.failure not in ("connect_error", "connect_timeout"):
        connection._has_connected_to_proxy = True  # or else the pool would blame the proxy, if there is one
    match playback.failure:
        case "connect_error":
            return errors.NewConnectionError(connection, message)
        case "connect_timeout" | "pool_timeout":
            return errors.ConnectTimeoutError(connection, message)
        case "read_timeout" | "write_timeout":
            return errors.ReadTimeoutError(pool, target, message)
        case "proxy_error":
            return errors.ProxyError(message, OSError(message))
        case "decoding_error":
            return errors.DecodeError(message)
    return errors.ProtocolError(message)


@contextmanager
def _noting_failure(urllib3: Any, capture: Capture) -> Iterator[None]:
    errors = urllib3.exceptions
    endings: dict[Ending, Any] = {
        "connect_error": errors.NewConnectionError,
        "connect_timeout": errors.ConnectTimeoutError,
        "read_timeout": (errors.ReadTimeoutError, TimeoutError),
        "proxy_error": errors.ProxyError,
        "decoding_error": errors.DecodeError,
        "protocol_error": (errors.ProtocolError, http.client.HTTPException),
    }
    try:
        yield
    except BaseException as error:
        # These messages begin with the connection, and its address in memory.
        dispatch.note_failure(capture, error, endings, str(error).rpartition(">: ")[2])
        raise


def _captured(urllib3: Any, capture: Capture, live: Any) -> _Source:
    # `http.client` reads headers as Latin-1, and the other libraries as UTF-8.
    headers = [
        (name, value.encode("latin-1").decode("utf-8", "surrogateescape")) for name, value in live.headers.iteritems()
    ]
    capture.begin(live.status, http1.merged(headers))
    # The body is passed on decoded, as replay will give it.
    length = live.length_remaining
    keeps_length = length == 0 or (length is not None and "content-encoding" not in capture.headers)
    if not keeps_length:
        dropped = (*http1.ENCODING_HEADERS, "transfer-encoding")
        headers = [*(pair for pair in headers if pair[0].lower() not in dropped), http1.CHUNKED]

    def body() -> Iterator[bytes]:
        # `stream` waits for a full buffer unless the body is chunked, but older versions have nothing else.
        read = getattr(live, "read1", None)
        chunks = iter(partial(read, _READ_SIZE, True), b"") if read else live.stream(_READ_SIZE, True)
        with _noting_failure(urllib3, capture):
            capture.is_waiting = True
            for chunk in chunks:
                capture.feed(chunk)
                capture.is_waiting = False
                yield chunk
                capture.is_waiting = True
        capture.end()

    def close() -> None:
        capture.end(None if live.length_remaining == 0 and keeps_length else "abandoned")
        live.close()

    pieces = body() if keeps_length else chain(http1.chunked(body()), [http1.LAST_CHUNK])
    return _Source(chain([http1.head(live.status, live.reason, headers)], pieces), close)
