"""From the calls that a test replays, to the runs that it gets: one for each damage of each answer."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from os.path import commonprefix
from typing import NamedTuple

from llmcassette import providers
from llmcassette.base.calls import Call
from llmcassette.commands.mutate.damages import Damage, damages_of
from llmcassette.commands.mutate.recorder import Damaging, Heard, Place, Swap
from llmcassette.commands.mutate.results import Accepted, LeftOut
from llmcassette.comparison.changes import tool_call_text
from llmcassette.comparison.varies import Varies
from llmcassette.providers.writers import Inexpressible
from llmcassette.providers.writers.editing import Rewriter

_LONGEST_QUOTE = 240


class Replayed(NamedTuple):
    """What one block of a test replayed when nothing was damaged."""

    heard: list[Heard]
    rates: list[range]  # the numbers of the calls that the samples of each made
    varies: Varies
    safe_to_show: Callable[[str], str]
    unconverted: int  # model calls that came from a file in vcrpy's format

    @classmethod
    def by(cls, part: Damaging) -> "Replayed":
        recorder, heard = part.recorder, part.heard()
        rates = [range(rate["first"], rate["last"] + 1) for rate in recorder.ledger.rates.values()]
        others = [] if heard else [one for one in recorder.ledger.replayed if providers.as_model_call(one.request)]
        scrubber = recorder.scrubber
        return cls(heard, rates, recorder.options.varies, lambda text: scrubber.redactor.text(text), len(others))

    @property
    def has_model_call(self) -> bool:
        return bool(self.unconverted) or any(providers.as_model_call(one.recorded.request) for one in self.heard)


class Mutation(NamedTuple):
    """One damage, of one answer or of all the samples of a rate."""

    swaps: dict[Place, Swap]
    shown: Accepted


class _Answer(NamedTuple):
    number: int
    heard: Heard
    call: Call
    block: Replayed
    rewriter: Rewriter


def plan(blocks: list[Replayed]) -> tuple[list[Mutation], list[LeftOut]]:
    mutations: list[Mutation] = []
    left_out = [
        LeftOut(0, "its cassette is still in vcrpy's format, so run `llmcassette migrate` first")
        for block in blocks
        if block.unconverted
    ]
    for samples in _answers_in(blocks):
        planned, unwritten = _mutations_of(samples)
        mutations += planned
        if unwritten:
            names = ", ".join(f"`{name}`" for name in unwritten)
            left_out.append(LeftOut(samples[0].number, f"llmcassette cannot write {names} in this API's format"))
        elif not planned:
            left_out.append(LeftOut(samples[0].number, _why_whole(samples[0])))
    return mutations, left_out


def _answers_in(blocks: list[Replayed]) -> Iterator[list[_Answer]]:
    """Each alone, but for those that stand at the same point in the samples of one rate."""
    groups: dict[Hashable, list[_Answer]] = defaultdict(list)
    made_by: Counter[object] = Counter()
    earlier = 0  # the numbers run on through a test's blocks
    for block in blocks:
        for order, heard in enumerate(block.heard, 1):
            call = providers.read_call(heard.recorded)
            if call is None or not call.response.ok:
                continue
            # A child's call does not say which trial made it.
            group: Hashable = next(((earlier, rate) for rate in block.rates if order in rate), heard.place)
            if heard.trial:
                made_by[heard.trial] += 1
                group = heard.trial.sampling, made_by[heard.trial]
            groups[group].append(_Answer(earlier + heard.place.number, heard, call, block, Rewriter(call)))
        earlier += max((heard.place.number for heard in block.heard), default=0)
    in_order = [sorted(samples, key=lambda one: one.number) for samples in groups.values()]
    return iter(sorted(in_order, key=lambda samples: samples[0].number))


def _mutations_of(samples: list[_Answer]) -> tuple[list[Mutation], list[str]]:
    """Also the names of the damages that could not be written."""
    alike: dict[tuple[str, str], list[tuple[_Answer, Damage]]] = defaultdict(list)
    for sample in samples:
        for damage in damages_of(sample.call, sample.block.varies):
            alike[damage.name, damage.place].append((sample, damage))
    mutations, unwritten = [], []
    for (name, place), damaged in alike.items():
        swaps = {}
        for sample, damage in damaged:
            with suppress(Inexpressible):
                response = sample.rewriter.with_answer(damage.answer)
                swaps[sample.heard.place] = Swap(sample.heard.recorded, sample.call, response, damage.answer.text)
        if len(swaps) < len(damaged):
            unwritten.append(name)
            continue
        sample, damage = damaged[0]
        safe = sample.block.safe_to_show
        quote = _excerpt(safe(_spelled(sample.call)), safe(_spelled(damage.answer)))
        mutations.append(Mutation(swaps, Accepted(samples[0].number, name, safe(place), quote, len(swaps))))
    return mutations, list(dict.fromkeys(unwritten))


def _why_whole(answer: _Answer) -> str:
    if damages_of(answer.call, {}):
        return "`varies` names all of it"
    if answer.call.text.strip() or answer.call.tool_calls:
        return "it has no value that its schema lets change"
    return "it has no text and no tool call, as with embeddings"


def _spelled(call: Call) -> str:
    return ", ".join(map(tool_call_text, call.tool_calls)) or call.text


def _excerpt(recorded: str, damaged: str) -> str:
    """Of a long answer, the part around the start of the damage."""
    damage_at = len(commonprefix([recorded, damaged]))
    start = max(0, min(damage_at - _LONGEST_QUOTE // 2, len(damaged) - _LONGEST_QUOTE))
    end = start + _LONGEST_QUOTE
    return f"{'...' if start else ''}{damaged[start:end]}{'...' if damaged[end:] else ''}"
