"""`grpc.aio`. Each of its calls asks a channel for the core's call, and is handed ours in place of that."""

import asyncio
import inspect
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from functools import partial
from typing import Any, NamedTuple

from llmcassette.base.errors import CassetteError
from llmcassette.interception.grpc_calls.live import ResponseTap, Tap
from llmcassette.interception.grpc_calls.messages import Codec, Metadata, Status, cygrpc, grpc
from llmcassette.interception.grpc_calls.replayed import Inbox, ResponseInbox
from llmcassette.interception.grpc_calls.routing import Outgoing, needs_no_connection
from llmcassette.interception.patching import wrap

_KINDS = ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")

_targets: dict[int, str] = {}  # by the id of the core's channel, which takes no attribute and no weak reference


def patch_calls(calls: Any) -> None:
    """These classes lie beneath the application's interceptors."""
    for kind in _KINDS:
        around = partial(_around_start, kind.startswith("Stream"), kind.endswith("Stream"))
        wrap(getattr(calls, f"{kind}Call"), "__init__", around)
    wrap(calls._StreamResponseMixin, "_fetch_stream_responses", _around_reading)


def patch_channel(channels: Any) -> None:
    def around_state(original: Any) -> Any:
        def get_state(channel: Any, *args: Any, **kwargs: Any) -> Any:
            is_ready = needs_no_connection(_target(channel._channel))
            return grpc.ChannelConnectivity.READY if is_ready else original(channel, *args, **kwargs)

        return get_state

    def around_change(original: Any) -> Any:
        async def wait_for_state_change(channel: Any, last_observed_state: Any) -> None:
            if not needs_no_connection(_target(channel._channel)):
                await original(channel, last_observed_state)
            elif last_observed_state is grpc.ChannelConnectivity.READY:
                await asyncio.Event().wait()  # as on a connection that stays up

        return wait_for_state_change

    def around_start(original: Any) -> Any:
        def start(channel: Any, target: str, *args: Any, **kwargs: Any) -> None:
            original(channel, target, *args, **kwargs)
            _targets[id(channel._channel)] = target

        return start

    if not hasattr(cygrpc.AioChannel, "target"):
        wrap(channels.Channel, "__init__", around_start)
    wrap(channels.Channel, "get_state", around_state)
    wrap(channels.Channel, "wait_for_state_change", around_change)


def _target(core_channel: Any) -> str | bytes | None:
    """An older grpcio does not tell it. If such a channel was made before the first block, it counts as remote."""
    return getattr(core_channel, "target", None) or _targets.get(id(core_channel))


class _Channel(NamedTuple):
    call: Callable[..., Any]


def _around_start(streams_requests: bool, streams_responses: bool, original: Any) -> Any:
    names = list(inspect.signature(original).parameters)[1:]

    def start(call: Any, *args: Any, **kwargs: Any) -> None:
        given = dict(zip(names, args, strict=False)) | kwargs
        channel, deadline, method = given["channel"], given["deadline"], os.fsdecode(given["method"])
        given["metadata"] = metadata = tuple(given["metadata"])
        codec = Codec(method, given["request_serializer"], given["response_deserializer"])
        timeout = None if deadline is None else deadline - time.time()
        outgoing = Outgoing(
            _target(channel),
            method,
            metadata,
            timeout,
            codec,
            streams_requests,
            streams_responses,
            given.get("request"),
        )
        if not channel.closed() and (plan := outgoing.plan()):
            given["channel"] = _Channel(partial(_core_call, outgoing, plan, channel, given["loop"], deadline))
            if streams_requests:
                given["request_serializer"] = codec.serialize
            else:
                given["request"] = plan.request if isinstance(plan, ResponseTap) else b""
                given["request_serializer"] = None
        original(call, **given)

    return start


def _around_reading(original: Any) -> Any:
    """Messages that have come already need none of the three coroutines through which grpcio reads each."""

    async def replayed(call: Any, messages: deque[bytes]) -> AsyncIterator[Any]:
        deserialize = call._response_deserializer or bytes
        async with aclosing(original(call)) as usual:
            async for first in usual:
                yield first
                while len(messages) > 1:  # the last goes the usual way, since it may end the call
                    try:
                        message = deserialize(messages[0])
                    except Exception:  # grpcio has its own way with that
                        break
                    messages.popleft()
                    yield message

    def responses(call: Any) -> Any:
        core = call._cython_call
        return replayed(call, core.inbox.messages) if isinstance(core, _ReplayedCall) else original(call)

    return responses


def _core_call(
    outgoing: Outgoing,
    plan: Inbox | Tap,
    channel: Any,
    loop: asyncio.AbstractEventLoop,
    deadline: float | None,
    *args: Any,
) -> Any:
    if isinstance(plan, Inbox):
        return _ReplayedCall(plan, channel, loop, deadline)
    live = _WatchedCall(plan, channel.call(*args))
    if not (isinstance(plan, ResponseTap) and (instead := plan.capture.instead)):
        return live
    inbox = outgoing.inbox(ResponseInbox)

    async def ask_first(*request: Any) -> None:
        try:
            await live.initiate_unary_stream(*request)
            while await live.receive_serialized_message() is not cygrpc.EOF:
                pass
            await live.status()
        finally:
            live.cancel("Locally cancelled by application!")
        inbox.play(instead())

    return _ReplayedCall(inbox, channel, loop, deadline, ask_first)


def _core_status(status: Status) -> Any:
    return cygrpc.AioRpcStatus(status.number, status.details, status.trailers, status.debug_string)


class _WatchedCall:
    """Stands between grpcio and the core's call."""

    def __init__(self, tap: Tap, call: Any) -> None:
        self._tap, self._call = tap, call
        self._refusal: Any = None  # the status, if a request could not be sent. The core then takes it for cancelled.
        call.add_done_callback(self._note_end)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._call, name)

    def __repr__(self) -> str:
        return repr(self._call)

    def _note_end(self) -> None:
        self._tap.note_metadata(self._call._initial_metadata)
        if self._call.is_locally_cancelled():
            self._tap.cancel()
        else:
            status = self._call._status
            self._tap.note_status(Status.from_core(status.code(), status.details(), status.trailing_metadata()))

    async def _read(self, receive: Any, *args: Any) -> Any:
        self._tap.begin_reading()
        message = await receive(*args)  # if this is cancelled, grpcio cancels the call
        self._tap.note_metadata(self._call._initial_metadata)
        self._tap.end_reading(message if isinstance(message, bytes) else None)
        return message

    async def unary_unary(self, *args: Any) -> Any:
        return await self._read(self._call.unary_unary, *args)

    async def stream_unary(self, *args: Any) -> Any:
        return await self._read(self._call.stream_unary, *args)

    async def receive_serialized_message(self) -> Any:
        return await self._read(self._call.receive_serialized_message)

    async def send_serialized_message(self, data: bytes | None) -> None:
        try:
            data = self._tap.send(data or b"")
        except CassetteError as problem:
            self._refuse(problem)
        else:
            await self._call.send_serialized_message(data)

    async def send_receive_close(self) -> None:
        try:
            self._tap.end_requests()
        except CassetteError as problem:
            self._refuse(problem)
        else:
            await self._call.send_receive_close()

    def _refuse(self, problem: CassetteError) -> None:
        self._refusal = _core_status(Status.of_refusal(problem))
        self._call.cancel("llmcassette refused a request")

    @property
    def _status(self) -> Any:
        return self._refusal or self._call._status

    async def status(self) -> Any:
        status = await self._call.status()
        return self._refusal or status

    def is_locally_cancelled(self) -> bool:
        return not self._refusal and self._call.is_locally_cancelled()


class _ReplayedCall:
    """Stands in for the core's call. As that one's, its state changes only on the event loop."""

    def __init__(
        self, inbox: Inbox, channel: Any, loop: asyncio.AbstractEventLoop, deadline: float | None, ask_first: Any = None
    ) -> None:
        self.inbox, self._loop, self._deadline, self._ask_first = inbox, loop, deadline, ask_first
        self._channel = channel  # by this an older grpcio finds the calls to cancel when a channel closes
        self._status: Any = None
        self._is_cancelled = False
        self._callbacks: list[Callable[[], None]] = []
        self._waiters: list[asyncio.Future[None]] = []
        inbox.on_change = self._wake

    def __repr__(self) -> str:
        return f"<replayed RPC, {self.inbox.status.code if self.inbox.status else 'in progress'}>"

    @property
    def _initial_metadata(self) -> Metadata | None:
        return self.inbox.initial

    def _wake(self) -> None:
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._advance)

    def _advance(self, status: Status | None = None) -> None:
        if self._status is None and (status := status or self.inbox.status):
            self._status = _core_status(status)
            callbacks, self._callbacks = self._callbacks, []
            for callback in callbacks:
                callback()
        while self._waiters:
            if not (waiter := self._waiters.pop()).done():
                waiter.set_result(None)

    async def _change(self) -> None:
        self._waiters.append(waiter := self._loop.create_future())
        await waiter

    def done(self) -> bool:
        return self._status is not None

    def is_ok(self) -> bool:
        return self.done() and self._status.code() == cygrpc.StatusCode.ok

    def cancelled(self) -> bool:
        return self.done() and self._status.code() == cygrpc.StatusCode.cancelled

    def is_locally_cancelled(self) -> bool:
        return self._is_cancelled

    def time_remaining(self) -> float | None:
        return None if self._deadline is None else max(0, self._deadline - time.time())

    def add_done_callback(self, callback: Callable[[], None]) -> None:
        if self.done():
            callback()
        else:
            self._callbacks.append(callback)

    def cancel(self, details: str) -> None:
        self._is_cancelled = True
        self.inbox.abort(status := Status("CANCELLED", details))
        self._advance(status)

    async def initial_metadata(self) -> Metadata:
        while self.inbox.initial is None:
            await self._change()
        return self.inbox.initial

    async def status(self) -> Any:
        self._advance()
        while not self.done():
            self.inbox.note_waiter()
            await self._change()
        return self._status

    async def receive_serialized_message(self) -> Any:
        inbox = self.inbox
        while (message := inbox.take()) is None and not inbox.status:
            inbox.note_reader()
            await self._change()
        if not inbox.messages:
            self._advance()
        return cygrpc.EOF if message is None else message

    async def initiate_unary_stream(self, *request: Any) -> None:
        if self._ask_first:
            await self._ask_first(*request)
        self._advance()

    async def unary_unary(self, *request: Any) -> Any:
        await self.initiate_unary_stream(*request)
        return await self._only_message()

    async def initiate_stream_stream(self, metadata: Any, on_sent: Callable[[], None], *_: Any) -> None:
        on_sent()
        self._wake()  # later, so that a write which is waiting raises the status of a call that has failed

    async def stream_unary(self, *arguments: Any) -> Any:
        await self.initiate_stream_stream(*arguments)
        return await self._only_message()

    async def _only_message(self) -> Any:
        message = await self.receive_serialized_message()
        await self.status()
        return None if message is cygrpc.EOF else message

    async def send_serialized_message(self, data: bytes | None) -> None:
        self.inbox.send(data or b"")
        await asyncio.sleep(0)  # or an endless stream of requests would never let the answer in

    async def send_receive_close(self) -> None:
        self.inbox.end_requests()
