"""What the route needs from the place that a request belongs to, and the places that have no cassette."""

import threading
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager

from llmcassette import providers
from llmcassette.base.errors import CassetteError, CassetteMiss, CassetteWarning
from llmcassette.base.exchange import Request, WireRequest
from llmcassette.base.modes import Mode
from llmcassette.base.options import Options
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port, url_matches
from llmcassette.base.websockets import Frame, close_frame
from llmcassette.recorder.plans import Playback, refusal


class Scope:
    """A block's `Recorder`, or one of the `barriers`, which have nothing to replay and send nothing."""

    def __init__(self, mode: Mode, options: Options) -> None:
        self.mode = mode
        self.options = options
        self.problems: list[CassetteError] = []  # every refusal, whether or not the application hid it
        self.lock = threading.RLock()  # threads share a scope

    def mutes(self, url: str) -> bool:
        return url_matches(url, self.options.mute)

    def passes(self, url: str) -> bool:
        return url_matches(url, self.options.passthrough)

    def spares_loopback(self, wire: WireRequest) -> bool:
        """Whether this request goes through unrecorded if it is for this machine and is no model call."""
        return False

    def is_own_server(self, wire: WireRequest) -> bool:
        """Whether this request is for the application under test, which must really handle it."""
        return False

    def learn_credentials(self, wire: WireRequest) -> None:
        """Called for a request that is let through, since its credentials may show in one that is recorded."""

    def explain_miss(self, request: Request) -> CassetteError:
        raise NotImplementedError

    def refuse(self, problem: CassetteError) -> Playback:
        """Fail the test with `problem` later, whatever the application makes of the answer."""
        self.problems.append(problem)
        return refusal(problem)


class Socket:
    """A WebSocket that a scope records or replays."""

    BLOCK_HAS_ENDED = "The block in which this WebSocket was opened has ended."

    def __init__(self, scope: Scope, wire: WireRequest) -> None:
        self.wire = wire
        self.is_over = False  # its block has ended
        self._scope = scope
        # For a suite that hides values from what is stored, and gets them back on replay.
        self.hide: Callable[[Frame], Frame] = lambda frame: frame
        self.restore: Callable[[Frame], Frame] = lambda frame: frame

    def end(self) -> None:
        """Called when its block ends."""
        raise NotImplementedError

    def reading(self) -> AbstractContextManager[None]:
        """Held while the application waits for a message. Leaving it without an error says that one came."""
        raise NotImplementedError


def refusal_frame(problem: CassetteError) -> Frame:
    """Closes a WebSocket as a breach of policy, after which no SDK connects again."""
    return close_frame(1008, f"{type(problem).__name__}: {problem}".partition("\n")[0])


class Barred(Scope):
    """For a thread or task that could belong to several blocks, or whose block has ended."""

    def __init__(self, scopes: list[Scope], problem: CassetteError, *, have_ended: bool) -> None:
        strictest = min(scopes, key=lambda scope: scope.mode.sends)
        super().__init__(strictest.mode, strictest.options)
        self._scopes = scopes
        self._problem = problem
        self._have_ended = have_ended

    def mutes(self, url: str) -> bool:
        return any(scope.mutes(url) for scope in self._scopes)

    def passes(self, url: str) -> bool:
        return all(scope.passes(url) for scope in self._scopes)

    def explain_miss(self, request: Request) -> CassetteError:
        return self._problem

    def refuse(self, problem: CassetteError) -> Playback:
        if self._have_ended:  # there is no block left to fail
            warnings.warn(str(problem), CassetteWarning, stacklevel=1)
        else:
            for scope in self._scopes:
                scope.refuse(problem)
        return refusal(problem)


class NoCassette(Scope):
    """For code outside every block, under `pytest --llm-offline`."""

    def __init__(self, options: Options) -> None:
        super().__init__(Mode.REPLAY, options)

    def spares_loopback(self, wire: WireRequest) -> bool:
        return True

    def explain_miss(self, request: Request) -> CassetteError:
        host, port = map(printable, map(str, host_and_port(request.url)))
        if model_call := providers.as_model_call(request):
            attempt, fix = f"call {printable(model_call.model or 'a model')} at {host}:{port}", ""
        else:
            attempt = f"send a request to {host}:{port}"
            fix = (
                f'\nIf the test needs this host live, add passthrough=["{host}"] to [tool.llmcassette]; '
                f'if it is telemetry, add mute=["{host}"].'
            )
        return CassetteMiss(
            f"Code with no cassette tried to {attempt}, which --llm-offline forbids. Nothing was sent.\n"
            f"Give the test a cassette with @llm_cassette, and record it without --llm-offline.{fix}"
        )

    def take_problem(self) -> CassetteError | None:
        """The first refusal since this was last asked."""
        problems, self.problems = self.problems, []
        return problems[0] if problems else None
