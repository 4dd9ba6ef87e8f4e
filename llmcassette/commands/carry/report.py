"""What `carry` says: why answers are stale, what moved, and what still misses."""

from collections.abc import Iterator
from pathlib import Path

from llmcassette import providers
from llmcassette.base.modes import MODE_VARIABLE
from llmcassette.base.project import project_options, project_root
from llmcassette.base.text import count, first_of
from llmcassette.commands.carry.causes import tests_by_cause
from llmcassette.commands.carry.rounds import Result
from llmcassette.comparison.differences import shorten
from llmcassette.redaction.scrubber import safe_to_show
from llmcassette.reports.model import Line, Report, Row, Section
from llmcassette.reports.totals import Totals

_MOST_CAUSES = 30
_MOST_ROWS = 20
_LONGEST_LINE = 1500


def report_of(result: Result, *, was_written: bool) -> Report:
    updates = [(owner.test, update) for owner, mend in result.mends.items() for update in mend.updates.values()]
    causes = [
        _row(f"{count(len(tests), 'test')}: {cause}", ", ".join(first_of(tests, 2)))
        for cause, tests in tests_by_cause((test, update.causes) for test, update in updates).items()
    ]
    moves = [
        _row(f"{mend.orphan.place.test} -> {owner.test}")
        for owner, mend in sorted(result.mends.items())
        if mend.orphan and not mend.orphan.document.imported_from
    ]
    by_reason = tests_by_cause((test, {why: why}) for test, why in result.left.items())
    left = [_row(test, why) for why, tests in by_reason.items() for test in first_of(tests, _MOST_ROWS)]
    sections = [
        Section("Stale, by cause", causes, "doubtful", "[-recorded-] {+sent+}", most_in_terminal=_MOST_CAUSES),
        Section("Recordings that follow their test", moves, "good", is_counted=True, most_in_terminal=_MOST_ROWS),
        Section("Not carried", left, "bad"),
        Section("Failing, but not on a miss", list(map(_row, result.failing)), "bad", most_in_terminal=_MOST_ROWS),
    ]
    advice = list(_advice(result, was_written=was_written))
    return Report("Carry", _verdict(result, was_written=was_written), sections=sections, advice=advice)


def _row(name: str, quote: str = "") -> Row:
    """Errors and requests are redacted already. The name of a test or a file may hold a secret too."""
    options = project_options(project_root(Path.cwd()))
    name, quote = (shorten(safe_to_show(text, options), _LONGEST_LINE) for text in (name, quote))
    return Row(name, quote=quote)


def _verdict(result: Result, *, was_written: bool) -> str:
    passing, missed = len(result.passing), len(result.passing) + len(result.left)
    if not missed:
        return "No test missed, so there is nothing to carry."
    return f"{'Carried' if was_written else 'Would carry'} {passing:,} of {count(missed, 'test')} that missed."


def _advice(result: Result, *, was_written: bool) -> Iterator[Line]:
    updates = [update for mend in result.mends.values() for update in mend.updates.values()]
    carried = [exchange for update in updates for exchange in update.carried]
    renew = f"`{MODE_VARIABLE}=missing pytest`"
    if stale := [exchange for exchange in carried if exchange.stale]:
        totals = Totals()
        for call in filter(None, map(providers.read_call, stale)):
            totals.add(Totals.of(call))
        about = "" if totals.unpriced_calls else "about "
        price = f"would cost {about}{totals.shown_cost}" if totals.cost else "has no known cost"
        yield f"Marked stale: {count(len(stale), 'call')}, whose answer was given to another request."
        if plain := sum(providers.as_model_call(exchange.request) is None for exchange in stale):
            yield f"Not to a model: {plain:,} of them. Check that the old data still suits the new request."
        yield f"Renewing them {price} ({count(totals.tokens, 'token')}). With a key, run {renew}."
    if fresh := len(carried) - len(stale):
        yield f"No longer stale: {count(fresh, 'call')}, whose request is again the one that was answered."
    if unused := sum(len(update.unused) for update in updates):
        yield f"Kept: {count(unused, 'call')} that the tests no longer make. `llmcassette prune` drops them."
    if dropped := sum(mend.dropped for mend in result.mends.values()):
        yield f"Dropped: {count(dropped, 'call')} that the tests no longer make, and would fail on as unused."
    if result.left:
        yield f"The files of the tests that were not carried are unchanged. With a key, {renew} records them."
    if result.mends:
        yield "Review it with `llmcassette diff`, and commit the cassettes." if was_written else "Nothing was written."
