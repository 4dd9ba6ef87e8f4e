"""Tells the library which test is running, opens a marked test's cassette, and shows its errors plainly."""

from __future__ import annotations

import inspect
import os
import re
import shlex
from collections.abc import Generator
from functools import partial
from pathlib import Path
from traceback import walk_tb
from typing import Any

import pytest

from llmcassette.api import running
from llmcassette.api.running import SPEC_ATTRIBUTE, Owner
from llmcassette.base.errors import CassetteConfigError, CassetteError
from llmcassette.base.text import printable

OWNER = pytest.StashKey[Owner]()


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, Any, Any]:
    __tracebackhide__ = True
    if request.scope == "function":
        try:
            owner = _start_test(request.node)
        except Exception as error:
            return (yield from _fail_in_place_of(fixturedef, error))
        outer_fixture, owner.fixture = owner.fixture, re.sub(r"\W", "_", fixturedef.argname)
        try:
            return (yield)
        finally:
            owner.fixture = outer_fixture
    # A wider fixture serves many tests, so what it records must not belong to whichever comes first.
    run = running.run
    outer, run.owner = run.owner, _fixture_owner(fixturedef, request)
    try:
        return (yield)
    finally:
        run.owner = outer


def _fail_in_place_of(fixturedef: Any, error: Exception) -> Generator[None, Any, Any]:
    """Raises `error` from the fixture's function. From anywhere else, pytest could not set that fixture up again."""
    __tracebackhide__ = True

    def fail(*args: object, **kwargs: object) -> None:
        __tracebackhide__ = True
        raise error

    function, fixturedef.func = fixturedef.func, fail
    try:
        return (yield)
    finally:
        fixturedef.func = function


def _fixture_owner(fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest) -> Owner:
    node = request.node
    if request.scope in ("class", "module"):
        file, names = node.path, node_names(node)
    else:
        code = getattr(inspect.unwrap(fixturedef.func), "__code__", None)
        file, names = Path(code.co_filename if code else node.path / "conftest.py"), []
    case = f"[{getattr(request, 'param_index', 0)}]" if hasattr(request, "param") else ""
    return Owner(
        file, "::".join([*names, f"fixture {fixturedef.argname}{case}"]), partial(_command, node), spans_tests=True
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    owner = _start_test(item)
    try:
        yield
    except KeyboardInterrupt:
        raise
    except BaseException:
        _raise_problem(owner)
        raise
    _raise_problem(owner)


def _raise_problem(owner: Owner) -> None:
    """A cassette that a marker or a fixture opened is still open, but its misses belong to this phase."""
    __tracebackhide__ = True
    if problem := owner.unraised_problem():
        raise problem from None


def _start_test(item: pytest.Item) -> Owner:
    """Runs before the first function-scoped fixture, so its finalizer runs after the last."""
    __tracebackhide__ = True
    run = running.run
    if run.owner is not None and run.owner is item.stash.get(OWNER, None):
        return run.owner
    owner = run.owner = item.stash[OWNER] = Owner(item.path, "::".join(node_names(item)), partial(_command, item))
    # A unittest case runs its clean-ups before pytest reports on it.
    owner.has_failed = lambda: bool(getattr(item, "_excinfo", None))
    item.addfinalizer(partial(_end_test, owner))
    if item.get_closest_marker("llm_cassette") or hasattr(getattr(item, "cls", None), SPEC_ATTRIBUTE):
        _open_cassette(item, owner)
    return owner


def _end_test(owner: Owner) -> None:
    __tracebackhide__ = True
    running.run.owner = None
    if owner.failure:  # after Ctrl-C no teardown hook follows
        owner.at_end[:0] = [partial(_run_all, owner.after_teardown)]
    _run_all(owner.at_end)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(item: pytest.Item) -> Generator[None, None, None]:
    """A fixture's error in teardown shows only here, and it too must keep the old cassette."""
    __tracebackhide__ = True
    owner = item.stash.get(OWNER, None)
    try:
        yield
    except BaseException as error:
        if owner:
            owner.failure = owner.failure or type(error).__name__
        raise
    finally:
        _run_all(owner.after_teardown if owner else [])


def pytest_keyboard_interrupt() -> None:
    if owner := running.run.owner:
        owner.failure = "KeyboardInterrupt"


def _run_all(steps: list[Any]) -> None:
    __tracebackhide__ = True
    if steps:
        try:
            steps.pop()()
        finally:
            _run_all(steps)


def _open_cassette(item: pytest.Item, owner: Owner) -> None:
    __tracebackhide__ = True
    from llmcassette.api.block import Block
    from llmcassette.api.spec import Spec

    def from_marker(name: object = None, *extra: object, mode: object = None, **options: Any) -> Spec:
        return Spec.parse(item.path, (name, *extra) if extra else name, mode, options)

    function = getattr(item, "function", None)
    merged = from_marker()
    for node in item.listchain():  # farthest first
        for marker in reversed(node.own_markers):
            if marker.name == "llm_cassette":
                merged = merged.overridden_by(from_marker(*marker.args, **marker.kwargs))
        decorated = function if node is item else node.obj if isinstance(node, pytest.Class) else None
        if spec := getattr(decorated, SPEC_ATTRIBUTE, None):
            merged = merged.overridden_by(spec)
    block = Block(merged, owner)
    owner.covered = inspect.unwrap(function) if function else None
    owner.at_end.append(block.leave)
    owner.after_teardown.append(partial(block.close, None))


def node_names(node: Any) -> list[str]:
    """The part of the node's id after its file. The id itself depends on the root folder and on xdist's groups."""
    return [part.name for part in node.listchain() if isinstance(part, pytest.Class | pytest.Item)]


def _command(node: Any) -> str:
    start = node.config.invocation_params.dir
    file = os.path.relpath(node.path, start) if node.path.drive == start.drive else str(node.path)
    return f"pytest {printable(shlex.quote('::'.join([file, *node_names(node)])))}"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    owner = item.stash.get(OWNER, None)
    if call.excinfo is None:
        return report
    error = call.excinfo.value
    if owner:
        # A fixture that failed on a miss shows the SDK's error; the miss is the cause.
        error = (owner.unraised_problem() if report.failed else None) or error
        owner.failure = owner.failure or type(error).__name__
    if report.failed and isinstance(error, CassetteError) and not item.config.getoption("fulltrace", False):
        report.longrepr = _plain_failure(item, error)
    return report


def _plain_failure(item: pytest.Item, error: CassetteError) -> Any:
    """Our message alone, in the form that gives pytest's summary and JUnit their first line."""
    text = "\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())])
    if isinstance(error, CassetteConfigError):  # a mistake in the code, so the line matters
        lines = [line for frame, line in walk_tb(error.__traceback__) if Path(frame.f_code.co_filename) == item.path]
        text += f"\n  at {printable(item.location[0])}:{lines[-1]}" if lines else ""
    try:
        raise CassetteError(text)
    except CassetteError:
        shown: Any = pytest.ExceptionInfo.from_current().getrepr(style="value", chain=False)
    crash = shown.reprcrash
    crash.path, crash.lineno, crash.message = str(item.path), (item.location[1] or 0) + 1, text
    return shown
