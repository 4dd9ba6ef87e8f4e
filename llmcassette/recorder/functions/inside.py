"""What a function does while it is recorded. Replay will not run it, so nothing of that is stored but its result."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial

from llmcassette import providers
from llmcassette.base import lineage
from llmcassette.base.errors import CassetteError
from llmcassette.base.modes import Mode
from llmcassette.recorder.recorder import Answer, Asked, Part, Recorder


@dataclass
class Inside:
    """One run of a function, as the code that works for it sees it."""

    scope: Recorder
    block: object = field(default_factory=lambda: lineage.origin.get().block)
    has_ended: bool = False  # a thread or task that it started may live on, and work for others
    models: set[str] = field(default_factory=set)  # those that it has called

    @contextmanager
    def entered(self) -> Iterator[None]:
        outside = lineage.origin.get()
        lineage.origin.set(outside._replace(function=self))
        try:
            yield
        finally:
            self.has_ended = True
            lineage.origin.set(outside)


def live_recorder(outer: Recorder) -> Recorder:
    """It sends model calls as mode `live` does, so that a budget sees them, and lets all else through."""
    inner = Recorder(replace(outer.config, mode=Mode.LIVE), [partial(_ForFunctions, outer)])
    # A credential that a function sends may show in its result.
    inner.scrubber, inner.lock = outer.scrubber, outer.lock
    return inner


class _ForFunctions(Part):
    def __init__(self, outer: Recorder, recorder: Recorder) -> None:
        super().__init__(recorder)
        self._outer = outer

    def passes(self, url: str) -> bool:
        return not (providers.has_model_path(url) or providers.socket_at(url))

    def send(self, rest: Callable[[Asked], Answer], asked: Asked) -> Answer:
        self._outer.settle()  # so that the budget knows what the test itself has spent
        if inside := lineage.origin.get().function:
            inside.models.update(name for _, name in providers.named_models(asked.request))
        return rest(asked)

    def note_refusal(self, problem: CassetteError) -> None:
        self._outer.refuse(problem)
