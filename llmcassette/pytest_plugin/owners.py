"""The owner of a running test: starting it, opening a marked test's cassette, and ending both.

`api` is imported where it is needed, since a run that opens no cassette must not pay for it.
"""

from __future__ import annotations

import inspect
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from llmcassette.base.errors import CassetteError
from llmcassette.base.ids import RecordingId
from llmcassette.base.shell import command_line, path_from
from llmcassette.pytest_plugin import private
from llmcassette.recorder.session import SPEC_ATTRIBUTE, Attempt, Owner, current_session

if TYPE_CHECKING:
    from llmcassette.api.spec import Spec


OWNER = pytest.StashKey[Owner]()
JOINS_VCR = pytest.StashKey[bool]()  # the test's llm_cassette is left to the fixture of its vcr mark
NEXT_ATTEMPT = pytest.StashKey[Attempt]()


def outcome_of_body(owner: Owner, error: BaseException | None) -> BaseException | None:
    """A cassette that a marker or a fixture opened is still open, but its misses and its drift belong to this phase."""
    __tracebackhide__ = True
    try:
        if problem := owner.unraised_problem():
            raise problem from None
        for recorder in owner.recorders if error is None and not owner.has_failed() else ():
            recorder.raise_drift_so_far()
    except CassetteError as problem:
        return problem
    return error


def start_test(item: pytest.Item) -> Owner:
    """Runs before the first function-scoped fixture, so its finalizer runs after the last."""
    __tracebackhide__ = True
    session = current_session()
    if session.owner is not None and session.owner is item.stash.get(OWNER, None):
        return session.owner
    owner = session.owner = item.stash[OWNER] = _owner_for(item)
    owner.attempt = item.stash.get(NEXT_ATTEMPT, owner.attempt)
    owner.after_teardown.append(partial(_publish_held_reports, owner))
    owner.when_done = partial(owner.after_teardown.insert, 0)
    # A unittest case runs its clean-ups before pytest reports on it.
    owner.has_failed = lambda: private.unittest_failure(item) is not None
    item.addfinalizer(partial(_end_test, owner))
    if is_marked(item) and JOINS_VCR not in item.stash:
        open_cassette(item, owner)
    return owner


def _owner_for(item: pytest.Item) -> Owner:
    return Owner(item.path, "::".join(node_names(item)), partial(command_for, item))


def is_marked(item: pytest.Item) -> bool:
    return bool(item.get_closest_marker("llm_cassette")) or hasattr(getattr(item, "cls", None), SPEC_ATTRIBUTE)


def _publish_held_reports(owner: Owner) -> None:
    """Those of a test whose set-up failed, so that its body never ran."""
    if not owner.attempt.is_in_body:
        current_session().publish(owner.held_reports or [])


def _end_test(owner: Owner) -> None:
    __tracebackhide__ = True
    current_session().owner = None
    if owner.failure:  # after Ctrl-C no teardown hook follows
        owner.at_end[:0] = [partial(run_all, owner.after_teardown)]
    run_all(owner.at_end)


def run_all(steps: list[Any]) -> None:
    __tracebackhide__ = True
    if steps:
        try:
            steps.pop()()
        finally:
            run_all(steps)


def spec_of(item: pytest.Item) -> Spec:
    """The test's markers and decorators, merged."""
    __tracebackhide__ = True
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
    return merged


def open_cassette(item: pytest.Item, owner: Owner) -> None:
    __tracebackhide__ = True
    from llmcassette.api.block import Block

    block = Block(spec_of(item), owner)
    function = getattr(item, "function", None)
    owner.covered = inspect.unwrap(function) if function else None
    owner.at_end.append(block.leave)
    owner.after_teardown.append(partial(block.close, None))


def node_names(node: Any) -> list[str]:
    """The part of the node's id after its file. The id itself depends on the root folder and on xdist's groups."""
    return [part.name for part in node.listchain() if isinstance(part, pytest.Class | pytest.Item)]


def cassette_id(item: pytest.Item) -> str:
    from llmcassette.api import naming

    return naming.test_id(_owner_for(item))


def name_of(item: pytest.Item) -> str:
    """Not the node id, which xdist changes for a grouped test."""
    file = path_from(item.config.invocation_params.dir, item.path)
    return str(RecordingId.parse(cassette_id(item))._replace(file=file))


def command_for(node: Any) -> str:
    file = path_from(node.config.invocation_params.dir, node.path)
    return command_line("pytest", "::".join([file, *node_names(node)]))
