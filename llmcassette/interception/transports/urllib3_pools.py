"""urllib3 1.26 and 2, and with it `requests` and botocore.

The patch lies beneath urllib3's retries and redirects, so each attempt and each hop is an exchange, as with httpx.
"""

import http.client
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llmcassette.base.exchange import Ending, WireRequest
from llmcassette.base.headers import header_bytes, merged
from llmcassette.base.urls import target_like
from llmcassette.interception import dispatch
from llmcassette.interception.patching import wrap
from llmcassette.interception.transports import piped_responses
from llmcassette.interception.transports.piped_responses import READ_SIZE
from llmcassette.recorder.open_blocks import find_scope
from llmcassette.recorder.plans import Capture, Playback, Step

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
    return hasattr(connection, "real_connection") and find_scope() is None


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
        headers = merged((name, _on_the_wire(value)) for name, value in (options.get("headers") or {}).items())
        wire = WireRequest(method, _url(pool, target), headers, is_body_read=False)
        wire.read_timeout = _read_timeout(pool, options)
        plan = dispatch.plan_for(wire)
        if plan is Step.READ_BODY:
            if options.get("body") is not None:
                # As each version would encode text, since the length is already declared.
                is_latin_1 = is_version_1 and not options.get("chunked")
                options["body"] = piped_responses.content_of(options["body"], "latin-1" if is_latin_1 else "utf-8")
            plan = dispatch.plan_for(wire.with_body(options.get("body") or b""))
        if isinstance(plan, Step):
            with dispatch.FlagOn(dispatch.is_let_through):
                return send()
        failure = partial(_failure, urllib3, pool, connection, target)
        if isinstance(plan, Capture):
            if plan.rewritten:
                target = target_like(target, plan.rewritten.url)
                rewritten = {name: header_bytes(value) for name, value in plan.rewritten.headers.items()}
                options |= {"headers": rewritten, "body": plan.rewritten.content}
            with dispatch.FlagOn(dispatch.is_sending), _noting_failure(urllib3, plan):
                if is_version_1:
                    live = urllib3.HTTPResponse.from_httplib(send(), preload_content=False, request_method=method)
                else:
                    live = send(preload_content=False, response_conn=None)
            source = piped_responses.or_instead(plan, _captured(urllib3, plan, live), failure)
        else:
            source = piped_responses.replayed(plan, failure)
        response = piped_responses.Response(source, method=method)  # type: ignore[arg-type]
        response.begin()
        return response if is_version_1 else _wrapped(urllib3, response, pool, method, target, options)

    return make_request


def _url(pool: Any, target: str) -> str:
    if not target.startswith("/"):  # a proxy is given the whole URL
        return target
    host = f"[{pool.host}]" if ":" in pool.host and "[" not in pool.host else pool.host
    port = "" if pool.port in (None, 443 if pool.scheme == "https" else 80) else f":{pool.port}"
    return f"{pool.scheme}://{host}{port}{target}"


def _read_timeout(pool: Any, options: dict[str, Any]) -> float | None:
    timeout = pool._get_timeout(options.get("timeout", pool.timeout))  # a copy
    timeout.start_connect()  # a total time-out is counted from here
    seconds = timeout.read_timeout
    return seconds if isinstance(seconds, int | float) else None


def _on_the_wire(value: Any) -> bytes:
    return value if isinstance(value, bytes) else str(value).encode("latin-1", "replace")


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


def _captured(urllib3: Any, capture: Capture, live: Any) -> piped_responses.Source:
    def chunks() -> Iterator[bytes]:
        # `stream` waits for a full buffer unless the body is chunked, but older versions have nothing else.
        read = getattr(live, "read1", None)
        yield from iter(partial(read, READ_SIZE, True), b"") if read else live.stream(READ_SIZE, True)

    headers = piped_responses.begin(capture, live.status, live.headers.iteritems(), live.CONTENT_DECODERS)
    noting = _noting_failure(urllib3, capture)
    return piped_responses.captured(capture, live, headers, chunks(), lambda: live.length_remaining, noting)
