"""`grpc`. Each call of a stub's method runs on a copy of that method, whose way to the core is ours.

grpcio hands the core batches of operations, and gets an event when a batch is done. A *managed* call gets its events
through a handler, and a *segregated* call asks for them.
"""

import copy
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Any, NamedTuple

from llmcassette.base.errors import CassetteError
from llmcassette.interception.grpc_calls.live import ResponseTap, Tap
from llmcassette.interception.grpc_calls.messages import Codec, Metadata, Status, cygrpc, grpc
from llmcassette.interception.grpc_calls.replayed import Inbox
from llmcassette.interception.grpc_calls.routing import Outgoing, needs_no_connection
from llmcassette.interception.patching import wrap

_Operation = cygrpc.OperationType

_KINDS = ("UnaryUnary", "UnaryStream", "SingleThreadedUnaryStream", "StreamUnary", "StreamStream")
_LATER_PARAMETERS = ("timeout", "metadata", "credentials", "wait_for_ready", "compression")
_WAITS_FOR_STATUS = ("code", "details", "trailing_metadata", "debug_error_string", "result", "exception")
_NO_MORE = object()


def patch(channels: Any) -> None:
    """These classes lie beneath the application's interceptors, and a stub that exists already is one of them."""
    for kind in _KINDS:
        stub_method = getattr(channels, f"_{kind}MultiCallable")
        for way in {"__call__", "with_call", "future"} & vars(stub_method).keys():
            wrap(stub_method, way, partial(_around_call, kind.startswith("Stream"), kind.endswith("Stream")))
    for name in _WAITS_FOR_STATUS:
        wrap(channels._MultiThreadedRendezvous, name, _around_wait)
    wrap(channels.Channel, "subscribe", _around_subscribe)


def _around_call(streams_requests: bool, streams_responses: bool, original: Any) -> Any:
    first = "request_iterator" if streams_requests else "request"

    def call(stub_method: Any, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip((first, *_LATER_PARAMETERS), args, strict=False)) | kwargs
        if first not in given:
            return original(stub_method, *args, **kwargs)
        if metadata := given.get("metadata"):
            given["metadata"] = metadata = tuple(metadata)  # it may be an iterator, and is read twice
        stub_method._channel.check_connectivity_state(False)  # raises if the channel is closed, as the call would
        method = stub_method._method.decode()
        codec = Codec(method, stub_method._request_serializer, stub_method._response_deserializer)
        target, timeout = stub_method._channel.target(), given.get("timeout")
        outgoing = Outgoing(target, method, metadata, timeout, codec, streams_requests, streams_responses, given[first])
        plan = outgoing.plan()
        if plan is None:
            return original(stub_method, **given)

        def run(end: Inbox | Tap) -> Any:
            core = _ReplayedCall(end) if isinstance(end, Inbox) else _WatchedCall(end, stub_method)
            ours = copy.copy(stub_method)
            ours._channel, ours._managed_call, ours._request_serializer = core, core.managed_call, None
            if isinstance(end, ResponseTap):
                return original(ours, **given | {first: end.request})
            return original(ours, **given | {first: _told(given[first], codec, end, core) if streams_requests else b""})

        if not (isinstance(plan, ResponseTap) and plan.capture.instead):
            return run(plan)
        with suppress(grpc.RpcError):
            _wait_for_end(run(plan), is_streamed=streams_responses)
        return run(outgoing.inbox_of(plan.capture.instead()))

    return call


def _wait_for_end(answer: Any, *, is_streamed: bool) -> None:
    if is_streamed:
        for _ in answer:
            pass
    elif isinstance(answer, grpc.Future):
        answer.result()


def _told(requests: Any, codec: Codec, end: Inbox | Tap, core: Any) -> Iterator[bytes | None]:
    """The requests as bytes, each shown to `end` before it leaves."""
    try:
        for request in iter(partial(next, requests), _NO_MORE):
            data = codec.serialize(request)
            yield None if data is None else end.send(data)
        end.end_requests()
    except CassetteError as problem:
        status = Status.of_refusal(problem)
        core.cancel(status.number, status.details)


def _around_wait(original: Any) -> Any:
    def wait(rendezvous: Any, *args: Any, **kwargs: Any) -> Any:
        if isinstance(rendezvous._call, _ReplayedCall):
            rendezvous._call.inbox.note_waiter()
        return original(rendezvous, *args, **kwargs)

    return wait


def _around_subscribe(original: Any) -> Any:
    def subscribe(channel: Any, callback: Any, *args: Any, **kwargs: Any) -> None:
        if needs_no_connection(channel._channel.target()):
            threading.Thread(target=callback, args=[grpc.ChannelConnectivity.READY], daemon=True).start()
        else:
            original(channel, callback, *args, **kwargs)

    return subscribe


# Where these stand among the arguments with which grpcio starts a call.
_BATCHES, _HANDLER = 6, 7


class _WatchedCall:
    """Stands between grpcio and the core, both as the channel and as the call that it starts."""

    def __init__(self, tap: Tap, stub_method: Any) -> None:
        self._tap, self._stub_method = tap, stub_method
        self._has_metadata = False
        self._early_status: list[Any] = []
        self._events: deque[Any] = deque()  # of a segregated call

    def segregated_call(self, *args: Any) -> "_WatchedCall":
        return self._start(self._stub_method._channel.segregated_call, args, [batch for batch, _ in args[_BATCHES]])

    def managed_call(self, *args: Any) -> "_WatchedCall":
        watched = (*args[:_HANDLER], self._watching(args[_HANDLER]), *args[_HANDLER + 1 :])
        return self._start(self._stub_method._managed_call, watched, args[_BATCHES])

    def _start(self, start: Any, args: tuple[Any, ...], batches: Iterable[Any]) -> "_WatchedCall":
        for batch in batches:
            self._note_batch(batch)
        self._call = start(*args)
        return self

    def operate(self, batch: Any, handler: Any) -> Any:
        self._note_batch(batch)
        is_started = self._call.operate(batch, handler and self._watching(handler))
        if not is_started and _reads(batch):
            self._tap.end_reading(None)
        return is_started

    def next_event(self) -> Any:
        try:
            while not self._events:
                self._events += self._in_order(self._call.next_event())
            return self._note_event(self._events.popleft())
        except KeyboardInterrupt:
            self._tap.cancel()
            raise

    def cancel(self, code: int, details: str) -> None:
        self._tap.cancel()
        self._call.cancel(code, details)

    def _watching(self, handler: Any) -> Any:
        def handle(event: Any) -> Any:
            is_over = False
            for due in self._in_order(event):
                is_over = handler(self._note_event(due))
            return is_over

        return handle

    def _in_order(self, event: Any) -> list[Any]:
        """The events that may be passed on now. The status ends the recording, so it waits for the initial metadata."""
        kinds = {done.type() for done in event.batch_operations}
        if _Operation.receive_initial_metadata in kinds:
            self._has_metadata = True
            return [event, *self._early_status]
        if _Operation.receive_status_on_client in kinds and not self._has_metadata:
            self._early_status.append(event)
            return []
        return [event]

    def _note_batch(self, batch: Any) -> None:
        if _reads(batch):
            self._tap.begin_reading()

    def _note_event(self, event: Any) -> Any:
        for done in event.batch_operations:
            if done.type() == _Operation.receive_initial_metadata:
                self._tap.note_metadata(done.initial_metadata())
            elif done.type() == _Operation.receive_message:
                self._tap.end_reading(done.message())
            elif done.type() == _Operation.receive_status_on_client:
                self._tap.note_status(Status.from_core(done.code(), done.details(), done.trailing_metadata()))
        return event


def _reads(batch: Any) -> bool:
    return any(operation.type() == _Operation.receive_message for operation in batch)


class _Done(NamedTuple):
    """An operation that is done, with the methods by which the core's own gives its result."""

    kind: int
    result: Any = None

    def type(self) -> int:
        return self.kind

    def message(self) -> Any:
        return self.result

    def initial_metadata(self) -> Metadata:
        return _core_metadata(self.result)

    def trailing_metadata(self) -> Metadata:
        return _core_metadata(self.result.trailers)

    def code(self) -> int:
        return int(self.result.number)

    def details(self) -> str:
        return str(self.result.details)

    def error_string(self) -> str:
        return str(self.result.debug_string)


def _core_metadata(metadata: Metadata) -> Metadata:
    return tuple(cygrpc._Metadatum(*pair) for pair in metadata)


class _Batch:
    """Once nothing in it is due, it is the event."""

    def __init__(self, operations: Any, handler: Callable[[Any], Any] | None) -> None:
        self.due = [operation.type() for operation in operations]
        self.batch_operations: list[_Done] = []
        self.handler = handler


class _ReplayedCall:
    """Stands in for the core, both as the channel and as the call that it starts."""

    def __init__(self, inbox: Inbox) -> None:
        self.inbox = inbox
        self._batches: list[_Batch] = []
        self._events: SimpleQueue[_Batch] = SimpleQueue()
        self._lock = threading.RLock()
        inbox.on_change = self._advance

    def segregated_call(self, *args: Any) -> "_ReplayedCall":
        for batch, _ in args[_BATCHES]:
            self.operate(batch, None)
        return self

    def managed_call(self, *args: Any) -> "_ReplayedCall":
        for batch in args[_BATCHES]:
            self.operate(batch, args[_HANDLER])
        return self

    def operate(self, operations: Any, handler: Any) -> bool:
        batch = _Batch(operations, handler)
        with self._lock:
            self._batches.append(batch)
        self._advance()
        if _Operation.receive_message in batch.due:
            self.inbox.note_reader()
        return True

    def next_event(self) -> _Batch:
        return self._events.get()

    def cancel(self, code: int, details: str) -> None:
        self.inbox.abort(Status.from_core(code, details))

    def _advance(self) -> None:
        """A handler takes grpcio's lock, which the caller of `operate` holds. So none is called under ours."""
        while batch := self._take_finished():
            if batch.handler:
                batch.handler(batch)
            else:
                self._events.put(batch)

    def _take_finished(self) -> _Batch | None:
        with self._lock:
            # The newest first: the status is due from the start, and follows the message that is being read.
            for batch in reversed(self._batches):
                while batch.due and (done := self._carry_out(batch.due[0])):
                    batch.batch_operations.append(done)
                    del batch.due[0]
                if not batch.due:
                    self._batches.remove(batch)
                    return batch
        return None

    def _carry_out(self, kind: int) -> _Done | None:
        inbox = self.inbox
        if kind == _Operation.receive_initial_metadata:
            return None if inbox.initial is None else _Done(kind, inbox.initial)
        if kind == _Operation.receive_message:
            return _Done(kind, message) if (message := inbox.take()) is not None or inbox.status else None
        if kind == _Operation.receive_status_on_client:
            return inbox.status and _Done(kind, inbox.status)
        return _Done(kind)  # something is sent, which `_told` has seen to
