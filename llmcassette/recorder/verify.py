"""`verify` mode: compares what the model does now with what it did when it was recorded."""

from llmcassette import providers
from llmcassette.base.errors import CassetteDrift
from llmcassette.base.exchange import Exchange
from llmcassette.base.text import count, printable
from llmcassette.recorder import explanation
from llmcassette.recorder.config import Report
from llmcassette.recorder.player import Player

_MOST_LISTED = 10


def verify(player: Player, live: list[Exchange], report: Report) -> None:
    """Raise CassetteDrift if behaviour changed."""
    from llmcassette.comparison.changes import Kind
    from llmcassette.comparison.comparing import compare
    from llmcassette.comparison.showing import one_line

    config, where = report.config, printable(report.config.shown_path)
    # What a tool fetched is not the provider's doing.
    live = [exchange for exchange in live if providers.as_model_call(exchange.request)]
    baseline = [exchange for exchange in player.baseline_for(live) if providers.as_model_call(exchange.request)]
    if live and not baseline:
        raise explanation.miss(config, f"There is nothing to verify against: {where} has no recording of this test.")
    is_own = player.own is not None  # what is borrowed has other tests' calls too
    # By kind, each distinct line with the first call that it is true of.
    lines: dict[Kind, dict[str, int]] = {kind: {} for kind in Kind}
    for pair in compare(baseline, live, player.masker):
        for change in pair.changes:
            if change.kind is not Kind.WORDING and (is_own or change.kind is not Kind.REMOVED):
                lines[change.kind].setdefault(one_line(change), pair.latest.number)
    drift = _listed(lines[Kind.DRIFT])
    edits = _listed(lines[Kind.REQUEST] | lines[Kind.ADDED] | lines[Kind.REMOVED])
    findings = [
        *([f"The provider changed since {where} was recorded:{drift}"] if drift else []),
        *([f"The test does not ask what it asked when {where} was recorded:{edits}"] if edits else []),
    ]
    if not lines[Kind.BEHAVIOUR]:
        report.warnings += findings
        return
    headline = f"The model no longer behaves as recorded in {where}. [-recorded-] {{+now+}}"
    advice = f"If the new behaviour is right, record it:\n  {config.record_command()}"
    raise CassetteDrift("\n\n".join([headline + _listed(lines[Kind.BEHAVIOUR]), *findings, advice]))


def _listed(lines: dict[str, int]) -> str:
    shown = [f"\n  call {number}, {line}" for line, number in list(lines.items())[:_MOST_LISTED]]
    left_out = len(lines) - len(shown)
    return "".join(shown) + (f"\n  and {count(left_out, 'more change')}" if left_out else "")
