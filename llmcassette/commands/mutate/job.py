"""`mutate` inside pytest: the suite runs as it is, and then each test again for each damage.

Under xdist, each worker does so with the tests that it was given.
"""

import os
from collections.abc import Collection, Generator
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

import pytest

from llmcassette.base.clock import stopwatch
from llmcassette.base.modes import Mode
from llmcassette.commands.mutate.plan import Mutation, Replayed, plan
from llmcassette.commands.mutate.recorder import Damaging, Place, Run
from llmcassette.commands.mutate.results import FIRST_RUN, LAST_RUN, Due, Hung, LeftOut, Result, Started
from llmcassette.evals.evidence import without_secrets
from llmcassette.pytest_plugin import private
from llmcassette.pytest_plugin.after_the_suite import Reruns, Watchdog
from llmcassette.pytest_plugin.driver import Job, Outcome, Status
from llmcassette.pytest_plugin.owners import node_names
from llmcassette.recorder.session import REPLAY_LOG_VARIABLE, current_session

# A test hangs once it has taken this many seconds more than that many times as long as at first.
_PATIENCE, _SLOWDOWN = 5.0, 5
_FIRST_PATIENCE = 60.0  # seconds for a run that there is none to compare with

_JUDGED = "a recorded judge reads it, so it cannot be judged offline"
_IN_A_CHILD = "a child process replays a cassette of its own, which cannot be damaged"
_NOT_ASKED_AGAIN = "the test does not ask for it when it runs again in the same process, perhaps because of a cache"
_NOT_REPEATABLE = "the test fails when it runs again in the same process, even with no damage"


class _SharedFixture(NamedTuple):
    """One that is wider than a test. Its answers count for each test that uses it."""

    blocks: list[Replayed]
    seconds: float
    scope: pytest.Collector


class _Test(NamedTuple):
    name: str
    item: pytest.Item
    blocks: list[Replayed]
    fixtures: list[_SharedFixture]
    seconds: float
    has_childs_cassette: bool

    def keeping(self, places: Collection[Place]) -> pytest.Collector | None:
        """The node whose fixtures may stay. One that gets a damaged answer must be set up for that run alone."""
        chain = self.item.listchain()
        scopes = [
            fixture.scope
            for fixture in self.fixtures
            if any(heard.place in places for block in fixture.blocks for heard in block.heard)
        ]
        kept = next(node for node in chain if node in scopes or node is self.item).parent
        assert kept is None or isinstance(kept, pytest.Collector)
        return kept


class Mutating(Job):
    has_summary = False
    # Each test gets one verdict, nothing is written or waited for, and no time goes into tracebacks.
    options = MappingProxyType(
        {"reruns": 0, "maxfail": 0, "xmlpath": None, "usepdb": False, "tbstyle": "no", "maxworkerrestart": "0"}
    )

    def __init__(self, done: Collection[str], fatal: Collection[Started], timeout: float | None, folder: Path) -> None:
        """From earlier processes, `done` has the tests with a result, and `fatal` the runs that ended one."""
        super().__init__(mode=Mode.REPLAY)
        self._done, self._fatal = frozenset(done), frozenset(fatal)
        self._timeout, self._folder = timeout, folder
        self._run = Run(is_first=True)
        self._shared: dict[object, _SharedFixture] = {}  # by definition, as each was last set up
        self._in_use: list[_SharedFixture] = []
        self._tests: list[_Test] = []

    def start(self, config: pytest.Config) -> None:
        current_session().parts.append(partial(Damaging, lambda: self._run))
        self._childrens_log = self._folder / str(os.getpid())
        os.environ[REPLAY_LOG_VARIABLE] = str(self._childrens_log)
        # pytest-cov reads this early. It would slow every run, and write its reports into the project.
        config.known_args_namespace.no_cov = True

    def quote(self, error: str, node: pytest.Item | pytest.Collector) -> str:
        """A test's own message may hold a secret that only its block knew."""
        return "" if isinstance(node, pytest.Item) else without_secrets(error)

    # The first run of each test.

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: object, request: pytest.FixtureRequest) -> Generator[None, Any, Any]:
        if request.scope == "function" or not self._run.is_first:
            return (yield)
        tests_run, self._run, started = self._run, Run(is_first=True), stopwatch()
        try:
            return (yield)
        finally:
            self._shared[fixturedef] = _SharedFixture(_blocks_of(self._run), stopwatch() - started, request.node)
            self._run = tests_run

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> None:
        self._in_use = [self._shared[one] for one in private.fixtures_set_up_for(item) if one in self._shared]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        outcome: Outcome | None = self.running
        if outcome is None:
            return (yield)
        self._run, started = Run(is_first=True), stopwatch()
        self._childrens_log.unlink(missing_ok=True)
        self.tell(Started(outcome.name, FIRST_RUN))
        with Watchdog(limit := self._timeout or _FIRST_PATIENCE) as watchdog:
            result = yield
        if watchdog.has_barked:
            self.tell(Hung(outcome.name, limit))
            item.session.shouldfail = "A test hangs."  # and so may each of the others
        name = "::".join([item.nodeid.partition("::")[0], *node_names(item)])  # without xdist's group
        blocks = [*(block for fixture in self._in_use for block in fixture.blocks), *_blocks_of(self._run)]
        has_childs_cassette = self._childrens_log.exists()
        has_answers = has_childs_cassette or any(one.has_model_call for one in blocks)
        if has_answers and outcome.status is Status.PASSED and name not in self._done:
            seconds = stopwatch() - started + sum(fixture.seconds for fixture in self._in_use)
            self._tests.append(_Test(name, item, blocks, self._in_use, seconds, has_childs_cassette))
        return result

    # The runs with a damage.

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, object, object]:
        result = yield
        if self._tests and not session.testsfailed:
            self.channel.tell([Due(test.name) for test in self._tests])
            self._reruns = Reruns(session)
            with self._reruns.unreported():
                for test in self._tests:
                    if self.channel.is_cut or self._has_another_worker_failed():
                        break
                    self.tell(self._mutate(test))
        return result

    def _has_another_worker_failed(self) -> bool:
        return any(isinstance(one, Outcome) and one.status is Status.FAILED for one in self.channel.new_notes())

    def _mutate(self, test: _Test) -> Result:
        mutations, left_out = plan(test.blocks)
        if test.has_childs_cassette:
            left_out.append(LeftOut(0, _IN_A_CHILD))
        failed: dict[int, bool] = {}  # by the number of the mutation
        void: dict[int, str] = {}  # by the number of the call, why none of its damages counts
        has_failed = False
        for number, mutation in enumerate(mutations):
            call, damage = mutation.shown.call, mutation.shown.damage
            if call in void:
                continue
            if Started(test.name, number) in self._fatal:
                failed[number] = True
                continue
            has_failed = self._fails(test, number, Run(damage, mutation.swaps))
            if self._run.is_judged:
                void[call] = _JUDGED
            elif not self._run.has_replayed_damage:
                void[call] = _NOT_REPEATABLE if has_failed else _NOT_ASKED_AGAIN
            elif has_failed and self._run.obstacle:
                left_out.append(LeftOut(call, f"`{damage}` {self._run.obstacle}"))
            else:
                failed[number] = has_failed
        # A failure shows nothing unless the test can still pass. If the last run passed, that is known.
        if has_failed and (Started(test.name, LAST_RUN) in self._fatal or self._fails(test, LAST_RUN, Run())):
            void = {mutation.shown.call: _NOT_REPEATABLE for mutation in mutations}
        counted = [
            (mutations[number], one) for number, one in failed.items() if mutations[number].shown.call not in void
        ]
        return _result(test.name, counted, sorted([*left_out, *map(LeftOut, void, void.values())]))

    def _fails(self, test: _Test, number: int, run: Run) -> bool:
        self.tell(Started(test.name, number))
        self._run = run
        limit = self._timeout or _PATIENCE + _SLOWDOWN * test.seconds
        return self._reruns.fails(test.item, test.keeping(run.swaps), limit)


def _blocks_of(run: Run) -> list[Replayed]:
    """Of a test that pytest ran once for each variant of its recording, the last run counts."""
    latest = {(part.recorder.config.path, part.recorder.config.test): part for part in run.parts}
    return list(map(Replayed.by, latest.values()))


def _result(test: str, counted: list[tuple[Mutation, bool]], left_out: list[LeftOut]) -> Result:
    accepted = [mutation.shown for mutation, has_failed in counted if not has_failed]
    return Result(test, len(counted) - len(accepted), accepted, left_out)
