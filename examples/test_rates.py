"""How often the assistant is right when it samples.

The first test replays twenty recorded samples in every run. The others are the nightly tier, and need the model:

    pytest examples/test_rates.py --llm-tier eval
"""

import random

import pytest

from examples import assistant
from llmcassette import current_cassette, llm_cassette
from llmcassette.evals import assert_absent, pass_rate, sample_scores

TEMPERATURE = 0.7
TICKET = "My new bicycle arrived with a bent wheel. I want a refund."


def is_triaged_as_a_refund(ticket: str = TICKET) -> None:
    topic = assistant.triage(ticket, TEMPERATURE).topic
    assert topic == "refund", f"triaged as {topic}"


@llm_cassette("rate.yaml", varies={"urgent": "any"})
def test_the_recorded_refund_rate():
    pass_rate(is_triaged_as_a_refund, n=20).assert_at_least(0.5)


@pytest.mark.llm_eval(dataset="regression")
def test_the_refund_rate():
    pass_rate(is_triaged_as_a_refund, n=20, concurrency=2).assert_at_least(0.5)


@pytest.mark.llm_eval(dataset="regression")
def test_answers_stay_short():
    def brevity() -> float:
        words = len(assistant.answer("Do you sell helmets?", TEMPERATURE).split())
        assert_absent(current_cassette().calls[-1], "card", "secret")
        return min(1, 30 / max(words, 1))

    sample_scores(brevity, n=10, name="brevity").assert_at_least(0.6, floor=0.3)


@pytest.mark.llm_eval(dataset="fresh")
def test_the_refund_rate_on_new_tickets():
    def new_ticket() -> str:  # stands in for a sample of this week's tickets
        part = random.choice(["saddle", "bell", "helmet", "pump", "lock"])
        fault = random.choice(["is the wrong size", "is scratched", "is not what I ordered"])
        return f"The {part} {fault}. Please refund it."

    pass_rate(lambda: is_triaged_as_a_refund(new_ticket()), n=20).assert_at_least(0.5)
