"""urllib3, and with it `requests` and botocore.

The patch lies beneath urllib3's retries and redirects, so each attempt and each hop is an exchange, as with httpx.
"""

import http.client
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from llmcassette.base.exchange import Ending, WireRequest
from llmcassette.base.headers import header_bytes, merged
from llmcassette.base.urls import target_like
from llmcassette.interception import dispatch
from llmcassette.interception.patching import wrap
from llmcassette.interception.transports import http1, piped_responses
from llmcassette.interception.transports.piped_responses import READ_SIZE
from llmcassette.interception.transports.translator import Failures, Translator, run_blocking
from llmcassette.recorder.open_blocks import find_scope
from llmcassette.recorder.plans import Capture, Playback

_TUNNEL = "_llmcassette_tunnel"


def patch(urllib3: Any) -> None:
    if not hasattr(urllib3.HTTPResponse, "read1"):
        raise ImportError("it needs version 2.2 or later")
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
    return hasattr(connection, "real_connection") and find_scope() is None


def _intercept(urllib3: Any, original: Any) -> Any:
    def make_request(pool: Any, connection: Any, method: str, target: str, *args: Any, **options: Any) -> Any:
        open_tunnel = vars(connection).pop(_TUNNEL, None)

        def send(target: str, options: dict[str, Any]) -> Any:
            if open_tunnel:
                open_tunnel(pool, connection)
            return original(pool, connection, method, target, *args, **options)

        if _is_for_vcrpy(connection):
            return send(target, options)
        return run_blocking(_Translator(urllib3, pool, connection, method, target, options, send).respond())

    return make_request


@dataclass
class _Translator(Translator):
    urllib3: Any
    pool: Any
    connection: Any
    method: str
    target: str
    options: dict[str, Any]
    make_request: Callable[[str, dict[str, Any]], Any]

    def __post_init__(self) -> None:
        pool, url = self.pool, self.target
        if url.startswith("/"):  # or else it is for a proxy, which is given the whole URL
            url = http1.origin(pool.scheme, pool.host, pool.port) + url
        headers = merged((name, _on_the_wire(value)) for name, value in (self.options.get("headers") or {}).items())
        self.wire = WireRequest(self.method, url, headers, is_body_read=False)
        self.wire.read_timeout = _read_timeout(pool, self.options)

    async def respond(self) -> Any:
        """Only the final response is wrapped, since a wrapped one gives its connection back to the pool."""
        response = await super().respond()
        return self._wrapped(response) if isinstance(response, piped_responses.Response) else response

    async def read_body(self) -> bytes:
        if self.options.get("body") is None:
            return b""
        content = self.options["body"] = piped_responses.content_of(self.options["body"], "utf-8")
        return content

    async def rewrite(self, wire: WireRequest) -> None:
        self.target = target_like(self.target, wire.url)
        headers = {name: header_bytes(value) for name, value in wire.headers.items()}
        self.options |= {"headers": headers, "body": wire.content}

    async def send(self) -> Any:
        return self.make_request(self.target, self.options)

    async def send_to_capture(self) -> Any:
        return self.make_request(self.target, self.options | {"preload_content": False, "response_conn": None})

    def sending_failures(self) -> Failures:
        return _failures(self.urllib3.exceptions)

    async def captured(self, capture: Capture, sent: Any) -> Any:
        source = piped_responses.captured(
            capture,
            sent,
            headers=sent.headers.iteritems(),
            undone=sent.CONTENT_DECODERS,
            chunks=iter(partial(sent.read1, READ_SIZE, decode_content=True), b""),
            length_left=lambda: sent.length_remaining,
            failures=self.sending_failures(),
        )
        return piped_responses.Response(source, self.method)

    async def read_whole(self, response: Any) -> None:
        with response:
            response.read()

    async def replayed(self, playback: Playback) -> Any:
        return piped_responses.Response(piped_responses.replayed(playback, self.error), self.method)

    def error(self, playback: Playback) -> Any:
        errors, message = self.urllib3.exceptions, playback.message
        if playback.failure not in ("connect_error", "connect_timeout"):
            self.connection._has_connected_to_proxy = True  # or else the pool would blame the proxy, if there is one
        match playback.failure:
            case "connect_error":
                return errors.NewConnectionError(self.connection, message)
            case "connect_timeout" | "pool_timeout":
                return errors.ConnectTimeoutError(self.connection, message)
            case "read_timeout" | "write_timeout":
                return errors.ReadTimeoutError(self.pool, self.target, message)
            case "proxy_error":
                return errors.ProxyError(message, OSError(message))
            case "decoding_error":
                return errors.DecodeError(message)
        return errors.ProtocolError(message)

    def _wrapped(self, response: piped_responses.Response) -> Any:
        switches = ("preload_content", "decode_content", "enforce_content_length")
        return self.urllib3.HTTPResponse(
            body=response,
            headers=self.urllib3.HTTPHeaderDict(response.msg.items()),
            status=response.status,
            version=response.version,
            reason=response.reason,
            original_response=response,
            pool=self.pool,
            connection=self.options.get("response_conn"),
            retries=self.options.get("retries"),
            request_method=self.method,
            request_url=self.target,
            **{name: self.options.get(name, True) for name in switches},
        )


def _read_timeout(pool: Any, options: dict[str, Any]) -> float | None:
    timeout = pool._get_timeout(options.get("timeout", pool.timeout))  # a copy
    timeout.start_connect()  # a total time-out is counted from here
    seconds = timeout.read_timeout
    return seconds if isinstance(seconds, int | float) else None


def _on_the_wire(value: Any) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode("latin-1", "replace")


@cache
def _failures(errors: Any) -> Failures:
    endings: dict[Ending, Any] = {
        "connect_error": errors.NewConnectionError,
        "connect_timeout": errors.ConnectTimeoutError,
        "read_timeout": (errors.ReadTimeoutError, TimeoutError),
        "proxy_error": errors.ProxyError,
        "decoding_error": errors.DecodeError,
        "protocol_error": (errors.ProtocolError, http.client.HTTPException),
    }
    # These messages begin with the connection, and its address in memory.
    return Failures(endings, lambda error: str(error).rpartition(">: ")[2])
