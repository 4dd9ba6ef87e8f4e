"""A review as a report. Other reports that show changes take their parts from here."""

import json
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

from llmcassette.base.text import count, dollars
from llmcassette.comparison.changes import Aspect, Kind, value_text
from llmcassette.comparison.differences import ABSENT, word_diff
from llmcassette.reports.model import Comparison, Edit, Mention, Report, Row, Section
from llmcassette.reports.review import ChangedTest, Entry, Review
from llmcassette.reports.sources import title_of
from llmcassette.reports.transcript import side_by_side

COMMENT_SIGNATURE = "<!-- llmcassette diff -->"  # by which the workflow finds its own comment again

_MEANINGS = {
    Kind.BEHAVIOUR: "the model does something else",
    Kind.REQUEST: "what was edited",
    Kind.DRIFT: "the provider changed",
    Kind.ADDED: "new calls",
    Kind.REMOVED: "calls no longer made",
    Kind.WORDING: "other words, in which no other meaning was found",
}
_MINOR = (Kind.ADDED, Kind.REMOVED, Kind.WORDING)


def report_of(review: Review) -> Report:
    failed = [Row(_mention(test, [])) for test in review.tests if test.has_failed]
    changes = [
        Section(kind, list(map(as_edit, entries)), kind, _MEANINGS[kind], is_counted=True, is_minor=kind in _MINOR)
        for kind, entries in review.for_people.items()
    ]
    return Report(
        "Cassette review",
        _verdict(review),
        compared=(review.old_label, review.new_label) if review.tests else None,
        facts=_totals(review) if review.tests else "",
        sections=[
            Section("failed while recording", failed, "bad", is_counted=True, most_in_terminal=10),
            *changes,
            Section("renamed", _renames(review), is_counted=True, is_minor=True),
        ],
        advice=_about_pending(review),
        data=partial(_data, review),
        comparisons=partial(comparisons, review),
        topic="Cassettes" if review.tests else "",
        signature=COMMENT_SIGNATURE,
    )


def _verdict(review: Review) -> str:
    if not review.tests:
        return "No cassette changes."
    changed = count(len(review.tests), "changed test")
    aspects = [{one.aspect for one, _ in test.changes() if one.kind is Kind.BEHAVIOUR} for test in review.tests]
    stale = sum(Aspect.STALE in found for found in aspects)
    behaving = sum(bool(found - {Aspect.STALE}) for found in aspects)
    sentences = []
    if stale:
        sentences.append(f"Stale answers in {stale:,} of {changed}: no model has seen the edited requests.")
    if behaving:
        sentences.append(f"Behaviour differs in {behaving:,} of {changed}.")
    if review.reworded:
        found = sentences or [f"No change of behaviour was found in {changed}."]
        return " ".join([*found, rewording_note(review.reworded)])
    if sentences:
        return " ".join(sentences)
    if all(pair.old is None or pair.new is None for test in review.tests for pair in test.pairs):
        return f"Calls were only added or removed, in {count(len(review.tests), 'test')}."
    return f"No behaviour change in {changed}."


def rewording_note(answers: int) -> str:
    if answers == 1:
        return "1 answer was reworded and wants a reader."
    return f"{answers:,} answers were reworded and want a reader." if answers else ""


def _totals(review: Review) -> str:
    old, new = review.old_totals, review.new_totals
    parts = [
        f"{name} {was:,} -> {now:,} ({now - was:+,})" if was != now else f"{name} {now:,}"
        for name, was, now in (("calls", old.calls, new.calls), ("tokens", old.tokens, new.tokens))
        if was or now or name == "calls"  # no tokens at all means that none were reported
    ]
    if not (old.has_price and new.has_price):
        return ", ".join([*parts, "no price known"])
    unpriced = max(old.unpriced_calls, new.unpriced_calls)
    cost = f"cost {old.shown_cost}"
    if (old.cost, old.shown_cost) != (new.cost, new.shown_cost):
        cost += f" -> {new.shown_cost}"
        if not unpriced:
            cost += f" ({'+' if new.cost > old.cost else ''}{dollars(new.cost - old.cost)})"
    return ", ".join([*parts, cost]) + (f", with {count(unpriced, 'call')} of unknown price" if unpriced else "")


def as_edit(entry: Entry) -> Edit:
    return Edit(entry.change.subject, entry.excerpt, [_mention(test, calls) for test, calls in entry.calls.items()])


def _mention(test: ChangedTest, numbers: list[int]) -> Mention:
    if not numbers or len(test.pairs) == 1:
        calls = ""
    elif len(numbers) == 1:
        calls = f" (call {numbers[0]})"
    elif len(numbers) <= 3:
        calls = f" (calls {', '.join(map(str, numbers))})"
    else:
        calls = f" ({len(numbers):,} calls)"
    return Mention(test.place.name or title_of(test.place.test), test.file, calls, _anchor(test))


def _anchor(test: ChangedTest) -> str:
    return f"test-{test.number}"


def comparisons(review: Review) -> Iterator[Comparison]:
    diff = lru_cache(maxsize=256)(word_diff)  # many tests share one prompt
    for test in review.tests:
        calls = list(side_by_side(test.pairs, diff))
        yield Comparison(_anchor(test), title_of(test.place.test), test.file, test.kinds, test.stopped_early, calls)


def _about_pending(review: Review) -> list[str]:
    waiting, failed = sum(test.is_pending for test in review.tests), sum(test.has_failed for test in review.tests)
    if not waiting:
        return []
    cause = (
        f"{count(failed, 'test')} failed while recording and may have stopped early."
        if failed
        else f"The new answers of {count(waiting, 'test')} are not in the cassettes yet."
    )
    return [f"{cause} Keep the .new files with `llmcassette accept`, or drop them with `llmcassette reject`."]


def _renames(review: Review) -> list[Row]:
    names = (
        f"{old.file} -> {new.file}" if old.file != new.file else f"{title_of(old.test)} -> {title_of(new.test)}"
        for old, new in review.renames
    )
    return [Row(name) for name in dict.fromkeys(names)]


def _data(review: Review) -> dict[str, Any]:
    return {
        "old": review.old_label,
        "new": review.new_label,
        "counts": {kind.value: review.counts[kind] for kind in Kind},
        "reworded": review.reworded,
        "totals": {"old": review.old_totals.as_json(), "new": review.new_totals.as_json()},
        "changes": list(map(change_as_json, review.entries)),
        "renames": [{"old": old._asdict(), "new": new._asdict()} for old, new in review.renames],
    }


def change_as_json(entry: Entry) -> dict[str, Any]:
    change = entry.change
    values = {"old": change.old, "new": change.new}
    return {
        "kind": change.kind.value,
        "subject": change.subject,
        **({"reason": change.reason} if change.reason else {}),
        **{name: _finite(value) for name, value in values.items() if value is not ABSENT},
        "excerpt": [piece._asdict() for piece in entry.excerpt],
        "places": [
            {**test.place._asdict(), "calls": numbers, "pending": test.is_pending}
            for test, numbers in entry.calls.items()
        ],
    }


def _finite(value: Any) -> Any:
    """Python reads a model's NaN, but other JSON parsers do not."""
    return json.loads(value_text(value), parse_constant=lambda name: str(float(name)))
