"""OpenAI's agent sessions. The answer is in the response only if the request that starts a session streams it."""

from dataclasses import replace

from llmcassette.providers.answer import Answer
from llmcassette.providers.apis import openai_chat, openai_responses
from llmcassette.providers.endpoint import NOT_STREAMED, Endpoint, has_any
from llmcassette.providers.json_lookup import Json, object_at, objects_at, text_at
from llmcassette.providers.prompt import Prompt, tool_result


def _read_prompt(body: Json) -> Prompt:
    # An agent's settings have the names that Responses gives them.
    prompt = openai_responses.read_prompt({**object_at(body, "agent"), "input": body.get("input")})
    for event in objects_at(body, "events"):
        if event.get("type") == "agent.session.input.tool_result":
            result = openai_responses.output_text(event) or text_at(event, "error")
            prompt.messages.append(tool_result(result, text_at(event, "call_id")))
        else:
            prompt.messages += openai_responses.read_prompt(event).messages
    return prompt


def _read_payload(payload: Json, answer: Answer) -> None:
    match text_at(payload, "type").removeprefix("agent.session."):
        case "turn.output_text.delta":
            answer.text.append(text_at(payload, "delta"))
        case "turn.item.done":
            if call := openai_responses.read_call(object_at(payload, "item")):
                answer.add_call(call)
            else:
                openai_responses.add_hosted_call(object_at(payload, "item"), answer)
        case "turn.completed" | "turn.failed" | "turn.cancelled":
            answer.note(stop_word=text_at(payload, "turn", "status"))
            openai_chat.read_usage(object_at(payload, "usage"), answer)
        case "requires_action":
            answer.note(stop_word="requires_action")
    session = object_at(payload, "session") if "type" in payload else payload
    answer.note(model=text_at(session, "agent", "model"))
    answer.kept_ids |= {text_at(session, "id"), text_at(session, "environment", "id")}
    openai_chat.read_usage(object_at(session, "usage"), answer)


def _has_session_input(body: Json) -> bool:
    return any(text_at(event, "type").startswith("agent.session.input.") for event in objects_at(body, "events"))


_START = Endpoint(
    operation="openai.agents.sessions",
    provider="openai",
    path="/agents/sessions",
    accepts=lambda body: bool(body.get("input")) or _has_session_input(body),
    accepts_unnamed=has_any("agent", "agent_id"),
    read_model=lambda body: text_at(body, "agent", "model"),
    read_prompt=_read_prompt,
    read_payload=_read_payload,
    defaults=NOT_STREAMED,
    identity_fields=openai_chat.IDENTITY_FIELDS,
)

ENDPOINTS = [
    _START,
    replace(
        _START,
        operation="openai.agents.events",
        path="/agents/sessions/(?P<conversation>[^/]+)/events",
        accepts_unnamed=_has_session_input,
    ),
]
