"""`llm_cassette`, around a few lines, a function, a generator or each test of a class; and `child_env`."""

import inspect
import os
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from functools import wraps
from types import AsyncGeneratorType, CoroutineType, FrameType, GeneratorType, TracebackType
from typing import Any, Self, TypeVar, overload

from llmcassette.api import naming
from llmcassette.api.block import Block
from llmcassette.api.cassette import Cassette
from llmcassette.api.spec import Spec
from llmcassette.base.errors import CassetteConfigError
from llmcassette.children.cover import lasting_cover
from llmcassette.recorder import open_blocks
from llmcassette.recorder.session import SPEC_ATTRIBUTE, Owner, current_session

# What a wrapper wraps, with itself, since `functools.wraps` copies attributes to other decorators' wrappers too.
_WRAPS_ATTRIBUTE = "__llm_cassette_wraps__"
_CLASS_HOOKS = ("setUpClass", "tearDownClass", "setup_class", "teardown_class")


def decorate(target: Any, spec: Spec, *, for_class: bool = False) -> Any:
    if inspect.isclass(target):
        return _decorate_class(target, spec)
    if isinstance(target, staticmethod | classmethod):
        return type(target)(decorate(target.__func__, spec, for_class=for_class))
    # Before pytest 8.4, a fixture is a function with this attribute.
    is_fixture = "fixture" in type(target).__name__.lower() or hasattr(target, "_pytestfixturefunction")
    if is_fixture or not inspect.isfunction(target):
        raise CassetteConfigError(
            "Put @llm_cassette below @pytest.fixture, directly on the function."
            if is_fixture
            else f"@llm_cassette decorates a function or a class, not {target!r}."
        )
    wrapper, inner = getattr(target, _WRAPS_ATTRIBUTE, (None, target))
    own = getattr(target, SPEC_ATTRIBUTE, None)
    if own:
        spec = spec.overridden_by(own)
    decorated = _wrap(inner if wrapper is target else target, spec)
    # A method shows only its own arguments, so that a marker on it can still beat its class's.
    setattr(decorated, SPEC_ATTRIBUTE, own if for_class else spec)
    return decorated


def _wrap(function: Callable[..., Any], spec: Spec) -> Callable[..., Any]:
    async def async_generator(*args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        __tracebackhide__ = True
        with _Call(spec, function, args):
            async with aclosing(function(*args, **kwargs)) as values:
                async for value in values:
                    yield value

    def generator(*args: Any, **kwargs: Any) -> Iterator[Any]:
        __tracebackhide__ = True
        with _Call(spec, function, args):
            return (yield from function(*args, **kwargs))  # type: ignore[no-any-return]

    async def coroutine(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with _Call(spec, function, args):
            return await function(*args, **kwargs)

    def plain(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        with _Call(spec, function, args) as call:
            return call.finished(function(*args, **kwargs))

    kinds: list[tuple[Any, Callable[..., Any]]] = [
        (inspect.isasyncgenfunction, async_generator),
        (inspect.isgeneratorfunction, generator),
        (inspect.iscoroutinefunction, coroutine),
    ]
    wrapper = wraps(function)(next((wrapper for is_kind, wrapper in kinds if is_kind(function)), plain))
    setattr(wrapper, _WRAPS_ATTRIBUTE, (wrapper, function))
    return wrapper


class _Call:
    """One call of a decorated function. If it is the test and its cassette is open already, this joins that one."""

    def __init__(self, spec: Spec, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        __tracebackhide__ = True
        owner = current_session().owner or getattr(arguments[0] if arguments else None, naming.OWNER_ATTRIBUTE, None)
        if function.__name__ in _CLASS_HOOKS:
            owner = None
        self._owner = owner if isinstance(owner, Owner) else naming.owner_of_function(function, arguments)
        is_joining = self._owner.covered is inspect.unwrap(function)
        # A fixture that returns has closed its block before the test opens one on the same file.
        spans_test = inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function)
        self._block = None if is_joining else Block(spec, self._owner, "" if spans_test else self._owner.fixture)
        self._name = function.__qualname__

    def __enter__(self) -> Self:
        return self

    def finished(self, result: Any) -> Any:
        """Refuses a result that is work still to be done, since that would be done after the block."""
        __tracebackhide__ = True
        is_lazy = isinstance(result, CoroutineType | GeneratorType | AsyncGeneratorType)
        if self._block and (is_lazy or type(result).__module__ == "contextlib"):
            if isinstance(result, CoroutineType):
                result.close()
            raise CassetteConfigError(
                f"{self._name} returned a {type(result).__name__.strip('_')}, which would run after its cassette "
                "has closed. Put @llm_cassette below the other decorators, on the function that does the work."
            )
        return result

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        __tracebackhide__ = True
        if self._block:
            self._block.close(error)
            return
        problem = self._owner.unraised_problem()
        if problem or error:
            self._owner.failure = type(problem or error).__name__
        if problem and not isinstance(error, KeyboardInterrupt):
            raise problem from None


def _decorate_class(cls: type, spec: Spec) -> type:
    inherited = getattr(cls, SPEC_ATTRIBUTE, None)
    setattr(cls, SPEC_ATTRIBUTE, inherited.overridden_by(spec) if inherited else spec)
    for name in _CLASS_HOOKS:
        hook = inspect.getattr_static(cls, name, None)
        if hook and not getattr(hook, "__module__", "").startswith("unittest"):
            setattr(cls, name, _class_hook(getattr(hook, "__func__", hook), getattr(cls, SPEC_ATTRIBUTE)))
    if hasattr(cls, "addCleanup"):
        if not inherited:
            _cover_unittest_cases(cls)
        return cls
    # The pytest plugin opens the cassette around each test and its fixtures; this serves any other runner.
    for name in dir(cls):
        method = inspect.getattr_static(cls, name)
        if name.startswith("test") and inspect.isfunction(getattr(method, "__func__", method)):
            setattr(cls, name, decorate(method, getattr(cls, SPEC_ATTRIBUTE), for_class=True))
    return cls


def _class_hook(function: Callable[..., Any], spec: Spec) -> Any:
    function = getattr(function, _WRAPS_ATTRIBUTE, (None, function))[1]  # a base class may have been decorated too
    wrapped = _wrap(function, spec)

    @wraps(wrapped)
    def hook(cls: type) -> None:  # pytest counts the parameters, so these cannot be `*args`
        __tracebackhide__ = True
        wrapped(*[cls][: function.__code__.co_argcount])

    return classmethod(hook)


def _cover_unittest_cases(cls: Any) -> None:
    """Open the cassette before `setUp`, where clients are built, and close it after the last clean-up."""
    run = cls.run

    @wraps(run)
    def run_in_cassette(case: Any, result: Any = None) -> Any:
        owner = naming.owner_of_test_case(case)
        if owner is None or current_session().owner:  # under pytest, the plugin has done it
            return run(case, result)
        name = case.id().rpartition(".")[2]
        method, set_up = getattr(case, name), case.setUp
        spec = getattr(case, SPEC_ATTRIBUTE)
        own = getattr(method, SPEC_ATTRIBUTE, None)

        def open_then_set_up() -> None:
            block = Block(spec.overridden_by(own) if own else spec, owner)
            case.addCleanup(block.close, None)
            set_up()

        owner.covered = inspect.unwrap(getattr(method, "__func__", method))
        setattr(case, naming.OWNER_ATTRIBUTE, owner)
        setattr(case, name, _wrap(getattr(method, "__func__", method), spec).__get__(case))
        case.setUp = open_then_set_up
        try:
            return run(case, result)
        finally:
            for attribute in (naming.OWNER_ATTRIBUTE, name, "setUp"):
                delattr(case, attribute)

    cls.run = run_in_cassette


_Target = TypeVar("_Target", bound=Callable[..., Any])


class Opener:
    def __init__(self, spec: Spec) -> None:
        self._spec = spec
        self._blocks: list[Block] = []

    def __call__(self, target: _Target) -> _Target:
        decorated: _Target = decorate(target, self._spec)
        return decorated

    def __enter__(self) -> Cassette:
        __tracebackhide__ = True
        return self._open(sys._getframe(1))

    def __exit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        __tracebackhide__ = True
        # Concurrent tasks may have entered this same object.
        own = [block for block in self._blocks if block in open_blocks.current_blocks()]
        block = (own or self._blocks)[-1]
        self._blocks.remove(block)
        block.close(error)

    async def __aenter__(self) -> Cassette:
        __tracebackhide__ = True
        return self._open(sys._getframe(1))

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: TracebackType | None) -> None:
        __tracebackhide__ = True
        self.__exit__(kind, error, traceback)

    def _open(self, caller: FrameType) -> Cassette:
        __tracebackhide__ = True
        while caller.f_back and caller.f_globals.get("__name__") in ("contextlib", "unittest.case"):
            caller = caller.f_back
        block = Block(self._spec, current_session().owner or naming.owner_of_stack(caller))
        self._blocks.append(block)
        return block.cassette


@overload
def llm_cassette(name: _Target, /) -> _Target: ...
@overload
def llm_cassette(name: str | os.PathLike[str] | None = None, *, mode: str | None = None, **options: Any) -> Opener: ...
def llm_cassette(name: Any = None, *, mode: str | None = None, **options: Any) -> Any:
    """Replay the HTTP calls made inside from a cassette, or record them into it.

    Decorates a function, a generator fixture or a test class, and works with `with` and `async with`, which yield
    the `Cassette`. A relative `name` lies in `cassettes/` beside the nearest `pyproject.toml`; with none, the file is
    named after the test. `mode` is `replay`, `record`, `missing`, `verify` or `live`, and is usually left to the
    `LLMCASSETTE_MODE` environment variable.

    Options: `dir`, `ignore`, `mask`, `allow_aliases`, `allow_timestamps`, `redact`, `match_headers`,
    `keep_headers`, `passthrough`, `mute`, `repeat`, `keep_retries`, `on_unused`, `placeholder_env`, `varies`,
    `script`, `pace` and `subprocesses`.
    """
    __tracebackhide__ = True
    file = naming.source_file(sys._getframe(1))
    if callable(name) or isinstance(name, classmethod):
        return decorate(name, Spec.parse(file, None, mode, options))
    return Opener(Spec.parse(file, name, mode, options))


def child_env() -> dict[str, str]:
    """The variables to add for a child process that outlives blocks, such as a server in a session fixture.

    Each of its requests goes to the block that is open at that moment. With none open, a model call is refused.
    """
    return lasting_cover(naming.root_of(naming.source_file(sys._getframe(1)))).env()
