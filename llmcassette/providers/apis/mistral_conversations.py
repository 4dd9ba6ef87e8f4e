"""Mistral's Conversations: a list of typed entries, which the server keeps."""

from dataclasses import replace

from llmcassette.base.calls import Message, ToolCall
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.apis import openai_chat, openai_responses
from llmcassette.providers.endpoint import NOT_STREAMED, Endpoint, has_any
from llmcassette.providers.json_lookup import Json, items_at, number_at, object_at, objects_at, text_at
from llmcassette.providers.prompt import Prompt, content_text, tool_result, turn


def _read_prompt(body: Json) -> Prompt:
    messages: list[Message] = turn("system", [text_at(body, "instructions")])
    for entry in items_at(body, "inputs"):
        if not isinstance(entry, dict):
            messages += turn("user", [text_at(entry)])
        elif "result" in entry:
            messages.append(tool_result(text_at(entry, "result"), text_at(entry, "tool_call_id")))
        elif "tool_call_id" in entry:
            openai_responses.add_call_to(_read_call(entry), messages)
        else:
            messages += turn(text_at(entry, "role"), [content_text(entry.get("content"))])
    schema = openai_chat.read_schema(object_at(body, "completion_args", "response_format"))
    return Prompt(messages, openai_chat.read_tools(objects_at(body, "tools")), schema)


def _read_call(entry: Json) -> ToolCall:
    return tool_call(text_at(entry, "name"), entry.get("arguments"), text_at(entry, "tool_call_id"))


def _read_payload(payload: Json, answer: Answer) -> None:
    answer.kept_ids.add(text_at(payload, "conversation_id"))
    for entry in objects_at(payload, "outputs") or [payload]:
        answer.note(model=text_at(entry, "model"))
        match text_at(entry, "type"):
            case "message.output" | "message.output.delta":
                openai_chat.read_content(entry, answer)
            case "function.call":
                answer.add_call(_read_call(entry))
            case "function.call.delta":
                delta = {"id": entry.get("tool_call_id"), "function": entry}
                openai_chat.read_call_delta(delta, number_at(entry, "output_index"), answer)
            case "tool.execution" | "tool.execution.started":
                answer.add_call(ToolCall(text_at(entry, "name"), None), is_hosted=True)
    # This API gives no reason for stopping, and only a finished answer has usage.
    if usage := object_at(payload, "usage"):
        answer.note(stop_word="stop")
        # The total is left out because it includes what connectors read, which is not output.
        answer.count(input=number_at(usage, "prompt_tokens"), output=number_at(usage, "completion_tokens"))


_START = Endpoint(
    operation="mistral.conversations",
    provider="mistral",
    path="/v1/conversations",
    accepts=has_any("inputs"),
    accepts_unnamed=has_any("agent_id"),
    read_prompt=_read_prompt,
    read_payload=_read_payload,
    defaults=NOT_STREAMED,
    identity_fields=frozenset({"metadata"}),
)

ENDPOINTS = [
    _START,
    replace(
        _START,
        operation="mistral.conversations.append",
        path="/v1/conversations/(?P<conversation>[^/]+)(?:/(?P<method>restart))?",
        accepts=has_any("inputs", "tool_confirmations", "from_entry_id"),
        # The path is a common one. The SDK always sends `stream`, which other services are unlikely to take.
        accepts_unnamed=has_any("stream", "handoff_execution"),
    ),
]
