"""Stands in for a recorder where `pytest --llm-offline` finds no cassette open."""

from typing import NamedTuple

from llmcassette import providers
from llmcassette.base.bodies import decode_request_body
from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import Request, WireRequest
from llmcassette.base.modes import Mode
from llmcassette.base.options import Options
from llmcassette.base.placeholder import placeholder_error
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port, host_matches
from llmcassette.recorder.plans import Capture, Playback, refusal, silence
from llmcassette.transports import backstop, dispatch


class _Rules(NamedTuple):
    mode: Mode
    options: Options


class NoCassette:
    def __init__(self, options: Options) -> None:
        self.setting = _Rules(Mode.REPLAY, options)
        self.problems: list[CassetteError] = []
        self._outer: dispatch.Handler | None = None

    def start(self) -> None:
        self._outer, dispatch.outside_blocks = dispatch.outside_blocks, self

    def stop(self) -> None:
        if dispatch.outside_blocks is self:
            dispatch.outside_blocks = self._outer

    def passes(self, url: str) -> bool:
        host, port = host_and_port(url)
        if host_matches(host, port, self.setting.options.mute):
            return False
        return host_matches(host, port, self.setting.options.passthrough) or (
            backstop.is_this_machine(host) and not providers.has_model_path(url)
        )

    def handle(self, wire: WireRequest) -> Playback | Capture:
        host, port = host_and_port(wire.url)
        if host_matches(host, port, self.setting.options.mute):
            return silence()
        body = decode_request_body(wire.headers.get("content-type", ""), wire.content)
        place = printable(f"{host}:{port}")
        if route := providers.route(Request(wire.method, wire.url, {}, body)):
            attempt, fix = f"call {printable(route.model or 'a model')} at {place}", ""
        elif not backstop.is_this_machine(host):
            attempt = f"send a request to {place}"
            fix = (
                f'\nIf the test needs this host live, add passthrough=["{printable(host)}"] to [tool.llmcassette]; '
                f'if it is telemetry, add mute=["{printable(host)}"].'
            )
        elif problem := placeholder_error(wire.url, wire.headers.values()):
            return self.refuse(problem)
        else:
            unkept = Capture()
            unkept.discard()
            return unkept
        return self.refuse(
            CassetteMiss(
                f"Code with no cassette tried to {attempt}, which --llm-offline forbids. Nothing was sent.\n"
                f"Give the test a cassette with @llm_cassette, and record it without --llm-offline.{fix}"
            )
        )

    def refuse(self, problem: CassetteError) -> Playback:
        self.problems.append(problem)
        return refusal(problem)

    def take_problem(self) -> CassetteError | None:
        """The first refusal since this was last asked."""
        problems, self.problems = self.problems, []
        return problems[0] if problems else None
