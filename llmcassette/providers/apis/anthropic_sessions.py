"""Input to Anthropic's agent sessions. The answers come later, from a stream that a GET opens."""

from dataclasses import replace

from llmcassette.providers.endpoint import Endpoint, has_any
from llmcassette.providers.json_lookup import Json, objects_at, text_at
from llmcassette.providers.prompt import Prompt, content_text, tool_result, turn

_INPUT_EVENTS = ("user.message", "user.tool_result", "user.custom_tool_result", "user.tool_confirmation")


def _read_prompt(body: Json) -> Prompt:
    messages = turn("system", [text_at(body, "agent", "system")])
    for event in objects_at(body, "initial_events") + objects_at(body, "events"):
        role, _, kind = text_at(event, "type").partition(".")
        content = content_text(event.get("content"))
        if kind.endswith("tool_result"):
            messages.append(tool_result(content, text_at(event, "tool_use_id") or text_at(event, "custom_tool_use_id")))
        else:
            messages += turn(role, [content])
    return Prompt(messages)


def _has_input(body: Json) -> bool:
    return any(event.get("type") in _INPUT_EVENTS for event in objects_at(body, "events"))


_START = Endpoint(
    operation="anthropic.sessions",
    provider="anthropic",
    path="/v1/sessions",
    accepts=lambda body: bool(body.get("initial_events")),
    accepts_unnamed=has_any("environment_id"),
    read_model=lambda body: text_at(body, "agent", "model") or text_at(body, "agent", "model", "id"),
    read_prompt=_read_prompt,
    read_payload=lambda payload, answer: answer.kept_ids.add(text_at(payload, "id")),
    identity_fields=frozenset({"metadata"}),
)

ENDPOINTS = [
    _START,
    replace(
        _START,
        operation="anthropic.sessions.events",
        path="/v1/sessions/(?P<conversation>[^/]+)/events",
        accepts=_has_input,
        accepts_unnamed=_has_input,
    ),
]
