"""`verify` mode: compares what the model does now with what it did when it was recorded."""

from collections.abc import Callable

from llmcassette import providers
from llmcassette.base.errors import CassetteDrift
from llmcassette.base.exchange import Exchange, Request
from llmcassette.base.text import count, printable
from llmcassette.recorder import explanation
from llmcassette.recorder.setting import Report
from llmcassette.storage.document import Document
from llmcassette.storage.files import read_document

_MOST_LISTED = 10


def verify(recorded: list[Exchange], live: list[Exchange], report: Report, key: Callable[[Request], str]) -> None:
    """Raise CassetteDrift if behaviour changed. `key` is a request's key under the test's `ignore` and `mask`."""
    from llmcassette.matching.changes import Kind, compare
    from llmcassette.matching.changes.showing import one_line
    from llmcassette.matching.masks import Masker

    setting, where = report.setting, printable(report.setting.shown_path)
    # What a tool fetched is not the provider's doing.
    live = [exchange for exchange in live if providers.route(exchange.request)]
    baseline = [exchange for exchange in recorded or _borrowed(live, report, key) if providers.route(exchange.request)]
    if live and not baseline:
        raise explanation.miss(setting, f"There is nothing to verify against: {where} has no recording of this test.")
    is_own = setting.test in _document(report).tests  # what is borrowed has other tests' calls too
    # By kind, each distinct line with the first call that it is true of.
    lines: dict[Kind, dict[str, int]] = {kind: {} for kind in Kind}
    for pair in compare(baseline, live, key, Masker(setting.options)):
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
    advice = f"If the new behaviour is right, record it:\n  {setting.record_command()}"
    raise CassetteDrift("\n\n".join([headline + _listed(lines[Kind.BEHAVIOUR]), *findings, advice]))


def _document(report: Report) -> Document:
    return read_document(report.setting.path) or Document(report.setting.path, {})


def _borrowed(live: list[Exchange], report: Report, key: Callable[[Request], str]) -> list[Exchange]:
    """For a test that owns nothing in the file: the recordings that it would replay from."""
    asked = {key(exchange.request) for exchange in live}
    return [
        exchange
        for recording in _document(report).recordings.values()
        if any(key(exchange.request) in asked for exchange in recording.exchanges)
        for exchange in recording.exchanges
    ]


def _listed(lines: dict[str, int]) -> str:
    shown = [f"\n  call {number}, {line}" for line, number in list(lines.items())[:_MOST_LISTED]]
    left_out = len(lines) - len(shown)
    return "".join(shown) + (f"\n  and {count(left_out, 'more change')}" if left_out else "")
