"""Runs a test again inside its call phase, with new fixtures. pytest and its plugins see one result.

pytest has no public way to do this, so all that touches its private parts is here.
"""

from typing import Any

import pytest

from llmcassette.pytest_plugin.owners import NEXT_ATTEMPT, OWNER, outcome_of_body, run_all, start_test
from llmcassette.recorder.config import Report
from llmcassette.recorder.session import Attempt


def tear_down(
    item: Any, error: BaseException | None, *, every_scope: bool = False
) -> tuple[BaseException | None, list[Report]]:
    """Ends an attempt ahead of pytest, and gives its error and its reports. Wider fixtures stay, unless asked for."""
    __tracebackhide__ = True
    owner = item.stash[OWNER]
    if caught := getattr(item, "_excinfo", None):  # unittest keeps a failure here, and does not raise it
        error, item._excinfo = error or caught[0].value, None
    owner.failure = owner.failure or (type(error).__name__ if error else None)
    # Some fixtures, such as tmp_path, take from the stash what pytest puts there only once for each test.
    stashed = dict(item.stash._storage)
    try:
        try:
            item.session._setupstate.teardown_exact(None if every_scope else item.parent)
        finally:
            run_all(owner.after_teardown)
    except (Exception, pytest.fail.Exception) as raised:
        error = error or raised
    item.stash._storage.update(stashed)
    reports, owner.held_reports = owner.held_reports or [], None
    return error, reports


def run_again(item: Any, attempt: Attempt) -> BaseException | None:
    __tracebackhide__ = True
    item.stash[NEXT_ATTEMPT] = attempt
    attempt.is_in_body = True
    if vars(item).pop("_instance", None) is not None:  # a class's test gets a new instance each time
        item._obj = None
    item._initrequest()
    error = None
    try:
        item.session._setupstate.setup(item)
        start_test(item)
        item.runtest()
    except (Exception, pytest.fail.Exception, pytest.skip.Exception) as raised:
        error = raised
    del item.stash[NEXT_ATTEMPT]
    return outcome_of_body(item.stash[OWNER], error)
