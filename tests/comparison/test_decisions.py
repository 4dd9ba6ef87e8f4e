"""A short answer that changes is behaviour if it is a decision or a negation."""

import pytest

from tests.support.building import call, found


def kinds_both_ways(one, other):
    first, second = [call("Go on.", one)], [call("Go on.", other)]
    return {kind for kind, _ in found(first, second) + found(second, first)}


@pytest.mark.parametrize(
    "decision",
    """approve Approved. approval denies denial denying failing failure PASSED unsafe invalid validated escalation
    flagged rejection disallowed blocks acceptable ineligible""".split(),
)
def test_a_decision_in_any_form(decision):
    assert kinds_both_ways(decision, "Later") == {"behaviour"}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("✅ Claim approved", "❌ Claim denied"),
        ("Approved.", "The policy lapsed last spring."),
        ("Approved.", "This claim is not approved."),
        ("Yes", "Maybe"),
        ("Covered", "Not covered."),
        ("Match", "No match"),
        ("urgent", "NOT_URGENT"),
        ("It is ready", "It isn’t ready"),
        ("I can", "I cannot"),
        ("It works", "It doesn't work"),
        ("Likely", "Unlikely"),
        ("Complete", "Incomplete"),
        ("Refundable", "Non-refundable"),
        ("Satisfied", "Dissatisfied"),
    ],
)
def test_behaviour(one, other):
    assert kinds_both_ways(one, other) == {"behaviour"}


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Hello", "Hi"),
        ("Approved", "**APPROVED!** ✅"),
        ("Pass", "- [pass]"),
        ("Non-toxic", "nontoxic"),
        ("Approved.", "Your claim has been approved."),
        ("No problem", "You're welcome"),
        ("Not likely", "Unlikely"),
        ("A passport", "The passenger"),
        ("Denmark", "In Denmark"),
    ],
)
def test_wording(one, other):
    assert kinds_both_ways(one, other) == {"wording"}
