"""Running tests again once pytest has been through them all, each within a time limit.

Unlike `second_runs`, such a run has all three phases with every plugin's hooks, and cannot disturb the first run of a
later test. Nothing is reported of it.
"""

import faulthandler
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FrameType

import psutil
import pytest

from llmcassette.base.clock import real_time
from llmcassette.children import THREAD_NAME
from llmcassette.pytest_plugin import driven, private
from llmcassette.recorder.session import current_session

_REPORTING_HOOKS = ("runtest_logstart", "runtest_logreport", "runtest_logfinish", "exception_interact")
_BETWEEN_INTERRUPTS = 2.0  # seconds; a test may swallow one, or hang again in its teardown
_GRACE = 5.0  # seconds from the first interrupt until the process is ended


class Reruns:
    def __init__(self, session: pytest.Session) -> None:
        self._session = session
        self._has_failed = False

    @contextmanager
    def unreported(self) -> Iterator[None]:
        """Lies around all the runs."""
        config, manager = self._session.config, self._session.config.pluginmanager
        others = list(manager.get_plugins())
        manager.register(self)
        current_session().on_report.clear()  # the summary and the command count each test's blocks once
        with ExitStack() as undo:
            undo.callback(manager.unregister, self)
            for name in _REPORTING_HOOKS:
                undo.enter_context(private.hook_without(config, f"pytest_{name}", others))
            # With `faulthandler_timeout`, pytest would put its own timer in the place of the watchdog's.
            deaf = [manager.get_plugin(name) for name in (driven.PLUGIN_NAME, "faulthandler")]
            undo.enter_context(private.hook_without(config, "pytest_runtest_protocol", deaf))
            undo.callback(self._tear_down_all_but, None)
            yield

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._has_failed |= report.failed or (report.skipped and hasattr(report, "wasxfail"))

    def fails(self, item: pytest.Item, keeping: pytest.Collector | None, seconds: float) -> bool:
        """Or hangs. The fixtures of `keeping` and its parents are shared with other runs, and the rest are new."""
        self._has_failed = False
        self._tear_down_all_but(keeping)
        private.forget_instance(item)
        private.keep_no_details(item)
        with Watchdog(seconds) as watchdog:
            item.ihook.pytest_runtest_protocol(item=item, nextitem=keeping)
        if watchdog.has_barked:
            self._tear_down_all_but(None)  # a fixture's server may have been killed with the test's children
        return self._has_failed or watchdog.has_barked

    def _tear_down_all_but(self, node: pytest.Collector | None) -> None:
        with suppress(Exception, pytest.fail.Exception, BaseExceptionGroup):  # it is no single test's failure
            private.tear_down_all_but(self._session, node)


class Watchdog:
    """Stops what runs too long. It interrupts as Ctrl-C does, which every system has, so that fixtures are torn down.

    If that does not help, it ends the process, and the command must start another.
    """

    def __init__(self, seconds: float) -> None:
        self.has_barked = False
        self._seconds = seconds
        self._has_ended = threading.Event()
        self._thread = threading.Thread(target=self._watch, name=THREAD_NAME, daemon=True)

    def __enter__(self) -> "Watchdog":
        self._started, self._earlier_threads = real_time(), set(threading.enumerate())
        self._earlier_handler = signal.signal(signal.SIGINT, self._on_interrupt)
        # Its timer needs no Python thread, and so also works while a regular expression holds the interpreter.
        self._nowhere = os.open(os.devnull, os.O_WRONLY)
        faulthandler.dump_traceback_later(self._seconds + _GRACE, file=self._nowhere, exit=True)
        self._thread.start()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._has_ended.set()
        self._thread.join()
        if self.has_barked:
            if error:  # the interrupt hit pytest itself
                os._exit(1)
            for thread in set(threading.enumerate()) - self._earlier_threads:
                if not thread.name.startswith(THREAD_NAME):
                    thread.join()  # nothing can stop one that hangs too, so then the timer ends the process
        faulthandler.cancel_dump_traceback_later()
        os.close(self._nowhere)
        signal.signal(signal.SIGINT, self._earlier_handler or signal.SIG_DFL)  # None if it was not Python's

    def _watch(self) -> None:
        while not self._has_ended.wait(_BETWEEN_INTERRUPTS if self.has_barked else self._seconds):
            self.has_barked = True
            self._kill_new_children()
            if sys.platform == "win32":
                signal.raise_signal(signal.SIGINT)
            else:  # only a signal for that very thread ends its wait
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)

    def _kill_new_children(self) -> None:
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if child.create_time() > self._started - 1:  # the system rounds it down
                    child.kill()

    def _on_interrupt(self, number: int, frame: FrameType | None) -> None:
        if not self.has_barked:
            raise KeyboardInterrupt
        if not self._has_ended.is_set():
            pytest.fail("The test hangs.", pytrace=False)
