"""Decisions, agents and other calls whose state the server keeps."""

import uuid
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmcassette import CassetteError, TimestampLeak, UnpinnedModel
from llmcassette.base.calls import ToolCall, Usage
from llmcassette.base.exchange import Request
from llmcassette.guards.guards import aliases_of
from llmcassette.providers import conversation_of, is_resource, issued_ids, named_models, read_call
from llmcassette.providers.apis import ENDPOINTS
from llmcassette.providers.reading import read_answer
from tests.support.apps import GPT, user
from tests.support.server import Reply

HOST = "http://127.0.0.1:9"
CLAUDE = "claude-sonnet-4-6"
CHAT = {"model": CLAUDE, "messages": user("Hi")}
AGENT = "/agents/A/agentAliases/B/sessions/s1/text"


def decide(gpt, model, text):
    gpt.decisions.create(model=model, input=text, questions=[{"type": "predicate", "instructions": "Is it wet?"}])


def start_session(gpt, model, text):
    gpt.beta.agents.sessions.create(agent={"model": model}, environment={"type": "none"}, input=text)


def create_agent(gpt, model, text):
    gpt.beta.agents.create(model=model, instructions=text)


@pytest.mark.parametrize(("send", "listed"), [(decide, [GPT]), (start_session, [GPT]), (create_agent, [])])
def test_both_guards_apply(send, listed, gpt, server, record, replay):
    server.respond = lambda seen: Reply({"id": "made_1"})
    with pytest.raises(UnpinnedModel), record():
        send(gpt, "gpt-4o", "A river")
    with pytest.raises(TimestampLeak), record():
        send(gpt, GPT, f"It is {datetime.now()}")
    with record():
        send(gpt, GPT, "A river")
    with replay() as cassette:
        send(gpt, GPT, "A river")
    assert ([call.model for call in cassette.calls], len(server.requests)) == (listed, 1)


@pytest.mark.parametrize(
    ("path", "body", "place"),
    [
        ("/v1/agents", {"model": {"id": "m"}}, "model.id"),
        ("/v1/agents/a", {"multiagent": {"advisor": {"model": "m"}}}, "multiagent.advisor.model"),
        ("/v1/sessions", {"agent": {"model": "m"}}, "agent.model"),
        ("/v1/messages/batches", {"requests": [{"params": {"model": "m"}}]}, "requests[0].params.model"),
        ("/v1/models/m:batchGenerateContent", {}, "url"),
        ("/v1/interactions", {"input": "Hi", "agent_config": {"model": "m"}}, "agent_config.model"),
        (
            "/v1/agents/sessions/s/events",
            {"events": [{"type": "agent.session.input.set_outcome", "outcome": {"model": "m"}}]},
            "events[0].outcome.model",
        ),
        (
            AGENT,
            {"sessionState": {"rerankingConfiguration": {"modelArn": "m"}}},
            "sessionState.rerankingConfiguration.modelArn",
        ),
        ("/v1/conversations", {"model": "m", "inputs": [{"model": "past"}], "metadata": {"model": "label"}}, "model"),
        ("/v1/messages", {**CHAT, "model": "m", "tools": [{"input_examples": [{"model": "Civic"}]}]}, "model"),
    ],
)
def test_where_a_model_is_named(path, body, place):
    assert named_models(Request("POST", HOST + path, body=body)) == [(place, "m")]


@pytest.mark.parametrize(
    ("path", "body", "served", "name"),
    [
        ("/v1/chat/completions", {**CHAT, "model": "gpt-4o"}, "", "gpt-4o"),
        ("/v1/chat/completions", {**CHAT, "model": "new"}, "new-2026-01-02", "new"),
        ("/v1/chat/completions", {**CHAT, "model": "openai/gpt-realtime"}, "", "openai/gpt-realtime"),
        ("/v1/chat/completions", {**CHAT, "model": "gpt-realtime"}, "gpt-realtime-2025-08-28", "gpt-realtime"),
        ("/v1/decisions", {"model": "gpt-4o", "questions": []}, "", "gpt-4o"),
        ("/v1/decisions", {"model": "new", "questions": []}, "new-2026-01-02", "new"),
        ("/v1/agents", {"model": "gpt-4o"}, "", "gpt-4o"),
        ("/v1/interactions", {"input": "Hi", "agent_config": {"model": "x-latest"}}, "", "x-latest"),
    ],
)
def test_an_alias_is_found_in_any_request_that_picks_a_model(exchange, path, body, served, name):
    assert list(aliases_of(exchange(HOST + path, body, {"model": served}))) == [name]


def test_a_pinned_name_is_no_alias(exchange):
    assert not aliases_of(exchange(f"{HOST}/v1/messages", CHAT))


def contents(call):
    return [(message["role"], message["content"]) for message in call.messages]


def test_reading_a_decision(exchange):
    body = {"model": "m", "input": "Nile", "questions": [{"instructions": "Wet?"}, {"instructions": "Kind?"}]}
    answers = [{"type": "predicate", "probability": 0.9}, {"type": "choice", "name": "kind", "choice": "river"}]
    call = read_call(exchange(f"{HOST}/v1/decisions", body, {"answers": answers, "usage": {"input_tokens": 3}}))
    assert contents(call) == [("system", "Wet?"), ("system", "Kind?"), ("user", "Nile")]
    assert (call.text, call.usage) == ('{"0": 0.9, "kind": "river"}', Usage(3, 0))


SESSION_EVENTS = [
    {"type": "agent.session.created", "session": {"id": "kept", "agent": {"model": "m-1"}}},
    {"type": "agent.session.turn.output_text.delta", "delta": "Hi"},
    {"type": "agent.session.turn.item.done", "item": {"type": "function_call", "name": "f", "arguments": {"a": 1}}},
    {
        "type": "agent.session.turn.completed",
        "turn": {"status": "completed"},
        "usage": {"input_tokens": 3, "output_tokens": 1},
    },
]
CONVERSATION_EVENTS = [
    {"type": "conversation.response.started", "conversation_id": "kept"},
    {"type": "message.output.delta", "content": "Hi", "model": "m-1"},
    {"type": "function.call.delta", "name": "f", "tool_call_id": "c", "arguments": '{"a"'},
    {"type": "function.call.delta", "name": "f", "tool_call_id": "c", "arguments": ": 1}"},
    {"type": "conversation.response.done", "usage": {"prompt_tokens": 3, "completion_tokens": 1}},
]


@pytest.mark.parametrize(
    ("path", "body", "events"),
    [
        ("/v1/agents/sessions", {"agent": {"model": "m", "instructions": "Be brief"}, "input": "Go"}, SESSION_EVENTS),
        ("/v1/conversations", {"model": "m", "instructions": "Be brief", "inputs": "Go"}, CONVERSATION_EVENTS),
    ],
)
def test_reading_a_streamed_turn(exchange, path, body, events):
    made = exchange(HOST + path, body, events, "sse")
    call = read_call(made)
    assert (call.model, call.served_model, contents(call)) == ("m", "m-1", [("system", "Be brief"), ("user", "Go")])
    assert (call.text, call.tool_calls, call.finish_reason) == ("Hi", [ToolCall("f", {"a": 1})], "tool_calls")
    assert (call.usage, issued_ids(made)) == (Usage(3, 1), {"kept"})


def test_reading_a_bedrock_agent(exchange):
    wanted = {"functionInvocationInput": {"function": "f", "parameters": [{"name": "a", "value": "1"}]}}
    events = [{"chunk": {"bytes": "SGk="}}, {"returnControl": {"invocationInputs": [wanted]}}]
    call = read_call(exchange(HOST + AGENT, {"inputText": "Go"}, events, "aws"))
    assert (contents(call), call.text, call.tool_calls) == ([("user", "Go")], "Hi", [ToolCall("f", {"a": "1"})])


FIELDS = "agent answers chunk events initial_events input inputs outputs questions session sessionState sources type"
JUNK = st.recursive(
    st.sampled_from([None, True, 1, "", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(FIELDS.split()), inner, max_size=4),
)


@given(st.dictionaries(st.sampled_from(FIELDS.split()), JUNK, max_size=4))
def test_junk_reads_as_text(exchange, junk):
    for endpoint in ENDPOINTS:
        answer = read_answer(endpoint, exchange(HOST, junk).response, [junk])
        texts = [*answer.text, *(message["content"] for message in endpoint.read_prompt(junk).messages)]
        assert all(type(text) is str for text in [*texts, endpoint.read_model(junk)])


def test_missing_does_not_continue_a_replayed_thread(claude, server, record, replay):
    def turn(text, **thread):
        return claude.beta.messages.create(model=CLAUDE, max_tokens=9, thread=thread, messages=user(text))

    def talk(follow_up):
        turn(follow_up, type="continue", previous_message_id=turn("A river", type="create").id)

    with record():
        talk("How long?")
    with pytest.raises(CassetteError, match="record"), replay(mode="missing"):
        talk("How deep?")
    assert len(server.requests) == 2


def say(claude, session_id, text):
    event = {"type": "user.message", "content": [{"type": "text", "text": text}]}
    claude.beta.sessions.events.send(session_id, events=[event])


def test_missing_does_not_add_to_a_replayed_session(claude, server, record, replay):
    server.respond = lambda seen: Reply({"id": "sesn_0123456789"})
    with record() as cassette:
        say(claude, claude.beta.sessions.create(agent="a", environment_id="e").id, "How long?")
    with pytest.raises(CassetteError, match="record"), replay(mode="missing"):
        say(claude, claude.beta.sessions.create(agent="a", environment_id="e").id, "How deep?")
    assert [contents(call) for call in cassette.calls] == [[("user", "How long?")]]
    assert len(server.requests) == 2


def test_missing_does_not_replay_a_sessions_answers_after_new_input(claude, server, record, replay):
    server.respond = lambda seen: Reply({"data": []})

    def talk(text):
        say(claude, "sesn_fixed", text)
        claude.beta.sessions.events.list("sesn_fixed")

    with record():
        talk("How long?")
    with pytest.raises(CassetteError, match="record"), replay(mode="missing"):
        talk("How deep?")


def test_a_mask_covers_a_session_id_in_the_path(claude, server, record, replay):
    server.respond = lambda seen: Reply({"data": []})
    with record():
        say(claude, str(uuid.uuid4()), "Hi")
    with pytest.raises(CassetteError), replay():
        say(claude, str(uuid.uuid4()), "Hi")
    with replay(mask="uuid"):
        say(claude, str(uuid.uuid4()), "Hi")


def test_ids_that_a_later_call_may_continue_from(exchange):
    paused = {"id": "msg_1", "stop_details": {"resumption": {"token": "resume"}}}
    assert issued_ids(exchange(f"{HOST}/v1/messages", CHAT, paused)) == {"resume"}
    edit = exchange(f"{HOST}/v1/images/edits", {"model": "m", "prompt": "p"}, {}, headers={"x-request-id": "req_1"})
    assert issued_ids(edit) == {"req_1"}


def test_another_services_sessions_are_not_a_providers():
    login = Request("POST", f"{HOST}/v1/sessions/7", body={"user": "ann"})
    assert (is_resource(login), conversation_of(login)) == (False, None)
