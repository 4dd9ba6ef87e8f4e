"""Watches gRPC, whose sockets are its own. A call is judged when it is made, however old its channel is."""

from collections.abc import Callable
from functools import partial
from typing import Any

from llmcassette.base.exchange import WireRequest
from llmcassette.base.headers import merged
from llmcassette.base.urls import host_and_port
from llmcassette.interception.backstop import rules
from llmcassette.interception.patching import wrap
from llmcassette.providers.model_calls import is_model_method

_KINDS = ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")
_TARGET = "_llmcassette_target"
_RESOLVERS = ("dns", "ipv4", "ipv6")


def patch(channels: Any) -> None:
    def error(details: str) -> Any:
        return channels._InactiveRpcError(
            channels._RPCState((), (), (), channels.grpc.StatusCode.PERMISSION_DENIED, details)
        )

    for kind in (*_KINDS, "SingleThreadedUnaryStream"):
        _patch_callable(getattr(channels, f"_{kind}MultiCallable"), error)


def patch_aio(channels: Any) -> None:
    def error(details: str) -> Any:
        grpc = channels.grpc
        return grpc.aio.AioRpcError(
            grpc.StatusCode.PERMISSION_DENIED, grpc.aio.Metadata(), grpc.aio.Metadata(), details
        )

    wrap(channels.Channel, "__init__", _note_target)
    for kind in _KINDS:
        _patch_callable(getattr(channels, f"{kind}MultiCallable"), error)


def _patch_callable(kind: type, error: Callable[[str], Exception]) -> None:
    """Each of a stub's methods is an object of such a class. It lies beneath the application's sync interceptors."""
    for name in ("__call__", "with_call", "future"):
        if name in vars(kind):
            wrap(kind, name, partial(_guard_call, error))


def _guard_call(error: Callable[[str], Exception], original: Any) -> Any:
    def call(stub_method: Any, *args: Any, **kwargs: Any) -> Any:
        method = stub_method._method.decode()
        is_model = is_model_method(method)
        metadata = merged(kwargs.get("metadata") or ())
        try:
            for host, port in _addresses(_target(stub_method)):
                rules.judge(rules.CALL_A_MODEL if is_model else "connect to", host, port, f"gRPC, {method}")
                if metadata and port:
                    url = f"https://{rules.address(host, port)}{method}"
                    rules.refuse_placeholders(WireRequest("POST", url, metadata), is_model=is_model)
        except OSError as refusal:
            raise error(str(refusal.strerror)) from None
        return original(stub_method, *args, **kwargs)

    return call


def _note_target(original: Any) -> Any:
    def start(channel: Any, target: str | bytes, *args: Any, **kwargs: Any) -> None:
        original(channel, target, *args, **kwargs)
        setattr(channel, _TARGET, target)

    return start


def _target(stub_method: Any) -> str:
    """An older grpcio does not tell it for an async channel. If that was made unseen, only model calls are refused."""
    channel = getattr(stub_method, "_references", [None])[0]
    target = (
        getattr(stub_method, "_target", None)
        or getattr(channel, _TARGET, None)
        or getattr(stub_method._channel, "target", None)
    )
    if isinstance(target, bytes):
        return target.decode()
    return target if isinstance(target, str) else "unix:"


def _addresses(target: str) -> list[tuple[str, int | None]]:
    """A target is `host:port`, or else begins with the name of a resolver, as `dns:///host:port` does."""
    scheme, _, rest = target.partition(":")
    if scheme in ("unix", "unix-abstract"):
        return [("localhost", None)]
    if scheme in _RESOLVERS or rest.startswith("//"):
        target = rest.rpartition("/")[2]
    try:
        return [host_and_port(f"https://{address}") for address in target.split(",")]
    except ValueError:
        return [(target, None)]
