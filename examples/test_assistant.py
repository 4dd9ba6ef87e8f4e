"""The assistant's tests. They replay from `cassettes/`, and need no server and no key."""

from examples import assistant
from llmcassette import current_cassette, llm_cassette

TICKET = "My new bicycle arrived with a bent wheel. I want a refund."


@llm_cassette("answer.yaml")
def test_a_plain_answer():
    assert "tire" in assistant.answer("How do I fix a flat tire?").lower()


@llm_cassette("stream.yaml")
def test_a_streamed_answer():
    pieces = list(assistant.answer_as_it_comes("Why should I wear a helmet?"))
    assert len(pieces) > 1
    assert "helmet" in "".join(pieces)
    call = current_cassette().calls[0]
    assert (call.text, call.finish_reason) == ("".join(pieces), "stop")


@llm_cassette("triage.yaml")
def test_structured_output():
    assert assistant.triage(TICKET) == assistant.Triage(topic="refund", urgent=True)


def test_a_tool_loop():
    with llm_cassette("ride.yaml") as cassette:
        reply = assistant.plan_a_ride("What is the weather in Paris?")
    tool_call = cassette.calls[0].tool_calls[0]
    assert (tool_call.name, tool_call.arguments) == ("get_weather", {"city": "Paris"})
    assert "sunny" in reply


@llm_cassette("summary.yaml")
def test_an_anthropic_call():
    assert "wheel" in assistant.summarize(TICKET)
