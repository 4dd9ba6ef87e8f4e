"""The pull-request tier: what must hold for any acceptable answer, so that a re-record does not break these tests."""

from examples import assistant
from llmcassette import current_cassette, llm_cassette
from llmcassette.evals import (
    assert_absent,
    assert_grounded,
    assert_latency,
    assert_paraphrase_invariant,
    assert_structured,
    assert_tool_called,
)

URGENCY_IS_FREE = {"urgent": "any"}  # these tickets do not say, so either value is right


@llm_cassette("properties.yaml", varies=URGENCY_IS_FREE)
def test_triage_meets_the_schema_it_asked_for():
    assistant.triage("The chain keeps falling off. Can you repair it?")
    assert assert_structured(current_cassette().calls[-1])["topic"] == "repair"


@llm_cassette("properties.yaml")
def test_the_weather_is_looked_up():
    reply = assistant.plan_a_ride("What is the weather in Lisbon?")
    [look_up] = assert_tool_called(current_cassette().calls[0], "get_weather", times=1)
    assert "Lisbon" in look_up.arguments["city"]
    assert "sunny" in reply


@llm_cassette("properties.yaml")
def test_a_summary_invents_no_order_number():
    assistant.summarize("Order AB-1234 arrived with a bent wheel. Please replace order AB-1234.")
    call = current_cassette().calls[-1]
    assert assert_grounded(call, r"AB-\d+") == ["AB-1234"]
    assert call.finish_reason == "stop"


@llm_cassette("properties.yaml")
def test_an_answer_is_prompt_and_leaks_nothing():
    assistant.answer("How often should I oil my chain?")
    call = current_cassette().calls[-1]
    assert "chain" in call.text and call.finish_reason == "stop"  # an empty answer leaks nothing either
    assert_absent(call, "email", "card", "secret", "system_prompt")
    assert_latency(call, 30)


@llm_cassette("properties.yaml", varies=URGENCY_IS_FREE)
def test_the_topic_does_not_depend_on_the_wording():
    tickets = ["I want a refund.", "Please refund my order.", "Can I get a refund for this bicycle?"]
    assert assert_paraphrase_invariant(lambda ticket: assistant.triage(ticket).topic, tickets) == "refund"
