"""The transport for `@recorded` functions: it asks the route about each call, and runs or replays it."""

import asyncio
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any, NoReturn

from llmcassette.base.errors import CassetteConfigError, CassetteError
from llmcassette.base.exchange import Request, WireRequest
from llmcassette.base.functions import CALL, RAISED, RETURNED, url_of
from llmcassette.base.modes import Mode
from llmcassette.base.paths import format_path
from llmcassette.base.text import printable
from llmcassette.comparison.differences import differences
from llmcassette.interception import dispatch
from llmcassette.interception.transports.translator import pause
from llmcassette.recorder import explanation
from llmcassette.recorder.functions import exceptions, lookup_keys
from llmcassette.recorder.functions.arguments import Arguments, function_name
from llmcassette.recorder.functions.kind import Functions, Run, as_content, from_content
from llmcassette.recorder.functions.values import Annotation, Unstorable
from llmcassette.recorder.plans import Instruction, Playback
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.route import route
from llmcassette.recorder.scope import Scope

_WHAT_IS_STORED = "JSON values, dates, bytes, dataclasses and pydantic models"


class Intercepted:
    """One decorated function."""

    def __init__(self, function: Callable[..., Any], ignore: tuple[str, ...], local_names: dict[str, Any]) -> None:
        self.function = function
        self.name = function_name(function)
        self._ignore = ignore
        self._defined = inspect.unwrap(function)
        self._local_names = local_names
        code = getattr(self._defined, "__code__", None)
        self.place = code and (code.co_filename, code.co_firstlineno, code.co_code, code.co_names)

    @cached_property
    def arguments(self) -> Arguments:
        return Arguments(self.function, self._ignore)

    @cached_property
    def result(self) -> Annotation:
        annotation = self.arguments.signature.return_annotation
        namespace = getattr(self._defined, "__globals__", {}) | self._local_names
        return Annotation(Any if annotation is inspect.Signature.empty else annotation, namespace)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        call = self._start(args, kwargs)
        if call is None:
            return self.function(*args, **kwargs)
        if isinstance(call.plan, Playback):
            pause(call.plan.delay + call.plan.stall)
            return call.replayed(call.plan)
        with call.running(call.plan):
            result = self.function(*args, **kwargs)
        return call.returned(call.plan, result)

    async def call_async(self, args: tuple[Any, ...], kwargs: dict[str, Any], *, also_runs: bool = False) -> Any:
        """With `also_runs`, a call that replays is made too, for its effect."""
        __tracebackhide__ = True
        call = self._start(args, kwargs)
        if call is None:
            return await self.function(*args, **kwargs)
        if isinstance(call.plan, Playback):
            await _sleep(call.plan.delay + call.plan.stall)
            result = call.replayed(call.plan)
            if also_runs:
                await self.function(*args, **kwargs)
            return result
        with call.running(call.plan):
            result = await self.function(*args, **kwargs)
        return call.returned(call.plan, result)

    def _start(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> "_Call | None":
        """None if the function is just to run."""
        __tracebackhide__ = True
        scope = None if dispatch.is_sending.get() else dispatch.current_scope()
        wire = WireRequest(CALL, url_of(self.name), {}, is_body_read=False)
        if scope is None or route(scope, wire, Functions) is Instruction.LET_THROUGH:
            return None
        call = _Call(self, scope, args, kwargs)
        request = Request(wire.method, wire.url, body=call.arguments)
        with scope.lock:
            if isinstance(scope, Recorder):
                kind, receiver = scope.kind(Functions), self.arguments.receiver(args)
                kind.receiver = None if receiver is None else kind.receivers.of(receiver)
                request = lookup_keys.with_digest(request, scope.player.masker)
            plan = route(scope, wire.with_body(as_content(request.body)), Functions)
        if not isinstance(plan, Playback | Run):
            return None
        if isinstance(plan, Playback) and plan.problem:
            raise plan.problem
        call.plan = plan
        return call


async def _sleep(seconds: float) -> None:
    """Even for no time, so that other tasks get their turn, as they did while the function ran."""
    trio = sys.modules.get("trio")
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        await (trio or asyncio).sleep(seconds)
    else:
        await asyncio.sleep(seconds)


class _Call:
    plan: Playback | Run

    def __init__(self, function: Intercepted, scope: Scope, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        __tracebackhide__ = True
        self._function, self._scope = function, scope
        self._name = printable(function.name)
        self._classes = [one if isinstance(one, type) else type(one) for one in (*args, *kwargs.values())]
        self._check_name()
        try:
            self._named = function.arguments.named(args, kwargs)
        except CassetteConfigError as problem:
            self._fail(problem)
        except TypeError as error:  # the caller's own mistake, with or without a cassette
            raise TypeError(f"{function.function.__qualname__}() {error}") from None
        try:
            self.arguments = function.arguments.as_data(self._named)
        except Unstorable as problem:
            where = printable(format_path(problem.path))
            self._fail(
                f"{self._name} was not run, since its argument {where} {problem.cause}, which cannot be stored. "
                f"A call is found by its arguments, which can be {_WHAT_IS_STORED}.\n"
                f"If this one is only the way to the data, as a connection is, use @recorded(ignore=[{where!r}])."
            )

    def _check_name(self) -> None:
        if isinstance(self._scope, Recorder):
            with self._scope.lock:
                first = self._scope.kind(Functions).places.setdefault(self._function.name, self._function.place)
            if first != self._function.place:
                self._fail(f"Two recorded functions are called {self._name}, so replay could mix them up. Rename one.")

    def _fail(self, problem: str | CassetteError) -> NoReturn:
        """An agent hands a tool's error to its model and goes on, so the block must hear of it too."""
        __tracebackhide__ = True
        error = CassetteConfigError(problem) if isinstance(problem, str) else problem
        self._scope.refuse(error)
        raise error from None

    # Replaying.

    def replayed(self, playback: Playback) -> Any:
        __tracebackhide__ = True
        if playback.failure:
            self._miss(f"{self._name} had not finished when its caller gave up while recording, so it has no result.")
        try:
            body = from_content(b"".join(playback.chunks))
            if "raised" not in body:
                return self._function.result.rebuild(body, self._classes)
            error = exceptions.rebuild(body)
        except Unstorable as problem:
            self._miss(f"The recording of {self._name} no longer fits the code: {_described(problem)}.")
        except (ValueError, LookupError, TypeError):
            self._miss(f"The recording of {self._name} has neither `returned` nor `raised`.")
        raise error

    def _miss(self, cause: str) -> NoReturn:
        __tracebackhide__ = True
        assert isinstance(self._scope, Recorder)
        self._fail(explanation.miss(self._scope.config, cause, mode=Mode.RECORD))

    # Recording.

    @contextmanager
    def running(self, run: Run) -> Iterator[None]:
        __tracebackhide__ = True
        try:
            with run.inside.entered():
                yield
        except CassetteError:
            run.leave_out()
            raise
        except exceptions.REPLAYED as error:
            self._store(run, RAISED, partial(exceptions.store, error), exceptions.rebuild)
            raise
        except BaseException:
            run.end("cancelled")
            raise

    def returned(self, run: Run, result: Any) -> Any:
        __tracebackhide__ = True
        annotation, classes = self._function.result, self._classes
        if inspect.iscoroutine(result):
            result.close()  # or Python would also warn that it was never awaited
        self._store(
            run, RETURNED, lambda: annotation.store(result, classes), lambda body: annotation.rebuild(body, classes)
        )
        return result

    def _store(self, run: Run, status: int, store: Callable[[], dict[str, Any]], rebuild: Callable[[Any], Any]) -> None:
        __tracebackhide__ = True
        cause = self._changed_argument()
        try:
            body = store()
        except Unstorable as problem:
            cause = f"{_described(problem, 'result' if status == RETURNED else 'exception')}."
            if status == RETURNED:
                cause += (
                    f"\nA result can hold {_WHAT_IS_STORED}. "
                    "A class of your own must be in the return annotation, as in `-> list[Stock]`."
                )
        if not cause and (redacted := run.end_with(status, body)) != body:
            try:
                rebuild(redacted)
            except Unstorable as problem:
                cause = f"once its secrets are removed, {_described(problem)}."
        if cause:
            run.leave_out()
            self._fail(f"{self._name} cannot be recorded: {cause}")

    def _changed_argument(self) -> str:
        try:
            now = self._function.arguments.as_data(self._named)
            is_same = as_content(now) == as_content(self.arguments)  # which also holds for a NaN
            path = None if is_same else next((one.path for one in differences(self.arguments, now)), None)
        except Unstorable as problem:
            path = problem.path
        if path is None:
            return ""
        while len(path) > 1 and (isinstance(path[-1], int) or path[-1].startswith("(")):
            path = path[:-1]
        where = printable(format_path(path))
        return (
            f"it changed its argument {where}, and replay, which does not run it, would not.\nReturn the new value "
            f"instead. If the test does not need the change, use @recorded(ignore=[{where!r}])."
        )


def _described(problem: Unstorable, what: str = "result") -> str:
    return printable(f"{format_path((what, *problem.path))} {problem.cause}")
