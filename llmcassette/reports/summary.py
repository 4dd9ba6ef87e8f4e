"""The sentences that every format shares."""

from llmcassette.base.text import count, dollars
from llmcassette.comparison.changes import Aspect, Kind
from llmcassette.files.format.document import IMPORTED_TEST
from llmcassette.reports.review import ChangedTest, Review
from llmcassette.reports.sources import Place

MEANINGS = {
    Kind.BEHAVIOUR: "the model does something else",
    Kind.REQUEST: "what was edited",
    Kind.DRIFT: "the provider changed",
    Kind.ADDED: "new calls",
    Kind.REMOVED: "calls no longer made",
    Kind.WORDING: "other words, in which no other meaning was found",
}


def verdict(review: Review) -> str:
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


def totals(review: Review) -> str:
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


def file_of(test: ChangedTest) -> str:
    return test.place.file + (".new" if test.is_pending else "")


def title_of(test: str) -> str:
    return "(imported recording)" if test == IMPORTED_TEST else test


def name_of(place: Place) -> str:
    """The test without its file, which the cassette's path says well enough."""
    return place.test.partition("::")[2] or title_of(place.test)


def calls_in(test: ChangedTest, numbers: list[int]) -> str:
    if not numbers or len(test.pairs) == 1:
        return ""
    if len(numbers) > 3:
        return f" ({len(numbers):,} calls)"
    return f" (call{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))})"


def failed_tests(review: Review) -> list[ChangedTest]:
    return [test for test in review.tests if test.has_failed]


def pending_note(review: Review) -> str:
    waiting, failed = sum(test.is_pending for test in review.tests), len(failed_tests(review))
    if not waiting:
        return ""
    cause = (
        f"{count(failed, 'test')} failed while recording and may have stopped early."
        if failed
        else f"The new answers of {count(waiting, 'test')} are not in the cassettes yet."
    )
    return f"{cause} Keep the .new files with `llmcassette accept`, or drop them with `llmcassette reject`."


def renames(review: Review) -> list[tuple[str, str]]:
    return list(
        dict.fromkeys(
            (old.file, new.file) if old.file != new.file else (title_of(old.test), title_of(new.test))
            for old, new in review.renames
        )
    )
