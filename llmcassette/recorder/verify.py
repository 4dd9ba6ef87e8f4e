"""`verify` mode: compares what the model does now with what it did when it was recorded."""

import json

from llmcassette import providers
from llmcassette.base.errors import CassetteDrift
from llmcassette.base.exchange import Exchange, Recording
from llmcassette.base.text import count, printable
from llmcassette.comparison.changes import Aspect, Change, Kind, Pair, one_line
from llmcassette.comparison.comparing import compare
from llmcassette.comparison.varies import varies_for
from llmcassette.recorder import explanation
from llmcassette.recorder.config import BlockReport, RecorderConfig
from llmcassette.recorder.player import Player

_MOST_LISTED = 10


def _is_model_call(exchange: Exchange) -> bool:
    """What a tool fetched is not the provider's doing."""
    return providers.as_model_call(exchange.request) is not None


def compared(player: Player, live: Recording, config: RecorderConfig) -> list[Pair]:
    baseline = player.baseline_for(list(filter(_is_model_call, live.exchanges)))
    pairs = compare(baseline, live, player.masker, baseline.varies | config.options.varies, _is_model_call)
    return pairs if player.own else [pair for pair in pairs if pair.new]  # what is borrowed has other tests' calls too


def conclude(player: Player, live: Recording, report: BlockReport) -> None:
    config = report.config
    pairs = report.verified = compared(player, live, config)
    if not report.ended_well:
        return
    if pairs and not any(pair.old for pair in pairs):
        where = printable(config.shown_path)
        raise explanation.miss(config, f"There is nothing to verify against: {where} has no recording of this test.")
    if not config.confirms:
        raise_drift(pairs, config)
    # A model that answers otherwise also makes the test ask otherwise, which then is no news.
    report.warnings += _other_findings(pairs, config, with_edits=not _of_kind(pairs, Kind.BEHAVIOUR))


def raise_drift(pairs: list[Pair], config: RecorderConfig) -> None:
    __tracebackhide__ = True
    if changes := _of_kind(pairs, Kind.BEHAVIOUR):
        wobbles = [change for _, change in changes if _may_be_chance(change)]
        varies = dict(varies_for(wobbles)) if len(wobbles) == len(changes) else {}
        chance = [f"If this is chance, add varies={json.dumps(varies)}, or run with --llm-confirm 3."] if varies else []
        raise drift(changes, config, *_other_findings(pairs, config, with_edits=True), *chance)


def _may_be_chance(change: Change) -> bool:
    return change.aspect >= Aspect.NUMBER or (bool(change.reason) and change.aspect is Aspect.LABEL)


def drift(changes: list[tuple[int, Change]], config: RecorderConfig, *paragraphs: str) -> CassetteDrift:
    """`changes` come with the number of their call."""
    headline = f"The model no longer behaves as recorded in {printable(config.shown_path)}. [-recorded-] {{+now+}}"
    advice = f"If the new behaviour is right, record it:\n  {config.record_command()}"
    worst_first = sorted(changes, key=lambda numbered: numbered[1].aspect)
    return CassetteDrift("\n\n".join([headline + _listed(worst_first), *paragraphs, advice]))


def _other_findings(pairs: list[Pair], config: RecorderConfig, *, with_edits: bool) -> list[str]:
    where = printable(config.shown_path)
    changed = _listed(_of_kind(pairs, Kind.DRIFT))
    edits = _listed(_of_kind(pairs, Kind.REQUEST, Kind.ADDED, Kind.REMOVED)) if with_edits else ""
    return [
        *([f"The provider changed since {where} was recorded:{changed}"] if changed else []),
        *([f"The test does not ask what it asked when {where} was recorded:{edits}"] if edits else []),
    ]


def _of_kind(pairs: list[Pair], *kinds: Kind) -> list[tuple[int, Change]]:
    return [(pair.latest.number, change) for pair in pairs for change in pair.changes if change.kind in kinds]


def _listed(changes: list[tuple[int, Change]]) -> str:
    """Each distinct line once, with the first call that it is true of."""
    lines: dict[str, int] = {}
    for number, change in changes:
        lines.setdefault(one_line(change), number)
    shown = [f"\n  call {number}, {line}" for line, number in list(lines.items())[:_MOST_LISTED]]
    left_out = len(lines) - len(shown)
    return "".join(shown) + (f"\n  and {count(left_out, 'more change')}" if left_out else "")
