"""Scopes for code that has no cassette to use, but must not go live."""

import warnings

from llmcassette import providers
from llmcassette.base.errors import CassetteError, CassetteMiss, CassetteWarning
from llmcassette.base.exchange import Request, WireRequest
from llmcassette.base.modes import Mode
from llmcassette.base.options import Options
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port
from llmcassette.recorder.plans import Playback, refusal
from llmcassette.recorder.scope import Scope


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
