"""The hooks around each test: they tell the library which test is running, and show its errors plainly."""

from __future__ import annotations

import inspect
import re
import sys
from collections.abc import Generator
from functools import partial
from pathlib import Path
from traceback import walk_tb
from typing import Any

import pytest

from llmcassette.base.errors import CassetteConfigError, CassetteError, CassetteMiss
from llmcassette.base.text import printable
from llmcassette.pytest_plugin import private
from llmcassette.pytest_plugin.owners import (
    OWNER,
    command_for,
    is_marked,
    node_names,
    outcome_of_body,
    run_all,
    start_test,
)
from llmcassette.recorder.session import Owner, current_session


def pytest_collection_finish(session: pytest.Session) -> None:
    """A fixture may start a child, such as a pool, that goes on to work for a test with a cassette."""
    if "llmcassette.api.opener" in sys.modules or any(map(is_marked, session.items)):
        from llmcassette.children import launching  # a suite with no cassette does without it

        launching.patch()


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(
    fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest
) -> Generator[None, Any, Any]:
    __tracebackhide__ = True
    if request.scope == "function":
        try:
            owner = start_test(request.node)
        except Exception as error:
            return (yield from private.fail_in_place_of(fixturedef, error))
        outer_fixture, owner.fixture = owner.fixture, re.sub(r"\W", "_", fixturedef.argname)
        try:
            return (yield)
        finally:
            owner.fixture = outer_fixture
    # A wider fixture serves many tests, so what it records must not belong to whichever comes first.
    session = current_session()
    owner = _fixture_owner(fixturedef, request)
    outer, session.owner = session.owner, owner
    owner.is_fixture, owner.when_done = True, owner.after_teardown.append
    request.addfinalizer(partial(run_all, owner.after_teardown))  # it runs after the fixture's own tear-down
    try:
        return (yield)
    except BaseException as error:
        owner.failure = type(error).__name__
        raise
    finally:
        session.owner = outer


def _fixture_owner(fixturedef: pytest.FixtureDef[Any], request: pytest.FixtureRequest) -> Owner:
    node = request.node
    if request.scope in ("class", "module"):
        file, names = node.path, node_names(node)
    else:
        code = getattr(inspect.unwrap(fixturedef.func), "__code__", None)
        file, names = Path(code.co_filename if code else node.path / "conftest.py"), []
    case = f"[{getattr(request, 'param_index', 0)}]" if hasattr(request, "param") else ""
    return Owner(
        file, "::".join([*names, f"fixture {fixturedef.argname}{case}"]), partial(command_for, node), spans_tests=True
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    owner = start_test(item)
    owner.attempt.is_in_body = True
    try:
        yield
        error = None
    except (KeyboardInterrupt, pytest.exit.Exception):
        raise
    except BaseException as raised:
        error = raised
    error = outcome_of_body(owner, error)
    if owner.held_reports is not None:
        from llmcassette.pytest_plugin import second_runs  # heavy, but a cassette has been opened

        error = second_runs.conclude(item, error)
    if error:
        raise error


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
        run_all(owner.after_teardown if owner else [])


def pytest_keyboard_interrupt() -> None:
    if owner := current_session().owner:
        owner.failure = "KeyboardInterrupt"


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
        report.longrepr = private.plain_failure(item, _plainly(item, error, str(error)))
        if isinstance(error, CassetteMiss) and error.edit:
            from llmcassette.pytest_plugin import noting  # heavy, but a cassette has been opened

            noting.attach_edit(report, error, _plainly(item, error, error.cause))
    return report


def _plainly(item: pytest.Item, error: CassetteError, message: str) -> str:
    text = "\n".join([f"{type(error).__name__}: {message}", *getattr(error, "__notes__", ())])
    if isinstance(error, CassetteConfigError):  # a mistake in the code, so the line matters
        lines = [line for frame, line in walk_tb(error.__traceback__) if Path(frame.f_code.co_filename) == item.path]
        if lines:
            text += f"\n  at {printable(item.location[0])}:{lines[-1]}"
    return text
