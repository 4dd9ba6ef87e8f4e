"""All that the plugin does with pytest's private parts. Look here first when a new pytest release breaks it."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from llmcassette.base.errors import CassetteError


def flags_taken(config: pytest.Config) -> set[str]:
    return {name for group in config._parser._groups for option in group.options for name in option.names()}


def add_flag(config: pytest.Config, flag: str, **details: Any) -> None:
    """After the hook that is meant for it, but before the command line is parsed in full."""
    config._parser.getgroup("llmcassette").addoption(flag, **details)


def was_cut_short(terminalreporter: Any) -> bool:
    session = terminalreporter._session
    return bool(session.shouldstop or session.shouldfail or session.exitstatus == pytest.ExitCode.INTERRUPTED)


def fail_in_place_of(fixturedef: Any, error: Exception) -> Generator[None, Any, Any]:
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


def unittest_failure(item: Any) -> BaseException | None:
    """unittest keeps a failure until pytest reports on the test, and does not raise it."""
    caught = getattr(item, "_excinfo", None)
    return caught[0].value if caught else None


def forget_unittest_failure(item: Any) -> None:
    item._excinfo = None


def tear_down(item: Any, *, every_scope: bool) -> None:
    """Ahead of pytest, so that the test can be set up again."""
    __tracebackhide__ = True
    # Some fixtures, such as tmp_path, take from the stash what pytest puts there only once for each test.
    stashed = dict(item.stash._storage)
    try:
        item.session._setupstate.teardown_exact(None if every_scope else item.parent)
    finally:
        item.stash._storage.update(stashed)


def set_up_again(item: Any) -> None:
    __tracebackhide__ = True
    forget_instance(item)
    item._initrequest()
    item.session._setupstate.setup(item)


def forget_instance(item: Any) -> None:
    """A class's test gets a new instance each time."""
    if vars(item).pop("_instance", None) is not None:
        item._obj = None


def keep_no_details(item: Any) -> None:
    """Of a test whose reports nobody reads. Laying out a traceback can take longer than the test."""
    item._report_sections.clear()
    item.repr_failure = lambda excinfo, style=None: "failed"


def tear_down_all_but(session: Any, node: Any) -> None:
    """Between two tests. What `node` and its parents have set up stays; with None, nothing does."""
    session._setupstate.teardown_exact(node)


def fixtures_set_up_for(item: Any) -> list[Any]:
    """Their definitions, while the test is running."""
    return list(getattr(getattr(item, "_request", None), "_fixture_defs", {}).values())


@contextmanager
def hook_without(config: pytest.Config, name: str, plugins: list[object]) -> Iterator[None]:
    """Meanwhile these plugins do not hear of that hook, whoever calls it."""
    whole = getattr(config.hook, name)
    setattr(config.hook, name, config.pluginmanager.subset_hook_caller(name, plugins))
    try:
        yield
    finally:
        setattr(config.hook, name, whole)


def tear_down_as_last_test(item: pytest.Item) -> None:
    __tracebackhide__ = True
    runner: Any = item.config.pluginmanager.get_plugin("runner")
    runner.pytest_runtest_teardown(item, None)


def message_of(report: Any) -> str:
    """The error of a failed report, without its traceback where pytest keeps the two apart."""
    crash = getattr(report.longrepr, "reprcrash", None)
    return str(crash.message if crash else report.longreprtext)


def plain_failure(item: pytest.Item, text: str) -> Any:
    """A report's `longrepr` that is `text` alone, in a form that pytest's summary and JUnit can read."""
    try:
        raise CassetteError(text)
    except CassetteError:
        raised = pytest.ExceptionInfo.from_current()
    shown: Any = raised.getrepr(style="value", chain=False)
    crash = shown.reprcrash
    crash.path, crash.lineno, crash.message = str(item.path), (item.location[1] or 0) + 1, text
    return shown


def reword(report: Any, summary: str, text: str) -> None:
    """Gives a `plain_failure` another line in pytest's summary, and another text in its section."""
    report.longrepr.reprcrash.message = summary
    report.longrepr.reprtraceback.reprentries[-1].lines = text.split("\n")


def leave_out_section(report: Any) -> None:
    """The failure keeps its line in pytest's summary."""
    report._pdbshown = True
