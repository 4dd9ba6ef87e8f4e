"""Mistral's own APIs. Its chat is OpenAI's."""

from dataclasses import replace

from llmcassette.base.calls import Message, ToolCall
from llmcassette.base.websockets import FRAMES
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.apis import openai, openai_responses
from llmcassette.providers.endpoint import NOT_STREAMED, Endpoint, SocketEndpoint, has_any, is_of_type
from llmcassette.providers.json_lookup import Json, items_at, number_at, object_at, objects_at, text_at
from llmcassette.providers.prompt import Prompt, content_text, messages_of, tool_result

_is_audio = is_of_type("input_audio.append")
_is_done = is_of_type("transcription.done", "speech.audio.done")


# Conversations: a list of typed entries, which the server keeps.


def _read_conversation_prompt(body: Json) -> Prompt:
    messages: list[Message] = messages_of("system", [text_at(body, "instructions")])
    for entry in items_at(body, "inputs"):
        if not isinstance(entry, dict):
            messages += messages_of("user", [text_at(entry)])
        elif "result" in entry:
            messages.append(tool_result(text_at(entry, "result"), text_at(entry, "tool_call_id")))
        elif "tool_call_id" in entry:
            openai_responses.add_call_to(_read_call(entry), messages)
        else:
            messages += messages_of(text_at(entry, "role"), [content_text(entry.get("content"))])
    schema = openai.read_schema(object_at(body, "completion_args", "response_format"))
    return Prompt(messages, openai.read_tools(objects_at(body, "tools")), schema)


def _read_call(entry: Json) -> ToolCall:
    return tool_call(text_at(entry, "name"), entry.get("arguments"), text_at(entry, "tool_call_id"))


def _read_conversation_payload(payload: Json, answer: Answer) -> None:
    answer.kept_ids.add(text_at(payload, "conversation_id"))
    for entry in objects_at(payload, "outputs") or [payload]:
        answer.note(model=text_at(entry, "model"))
        match text_at(entry, "type"):
            case "message.output" | "message.output.delta":
                openai.read_content(entry, answer)
            case "function.call":
                answer.add_call(_read_call(entry))
            case "function.call.delta":
                delta = {"id": entry.get("tool_call_id"), "function": entry}
                openai.read_call_delta(delta, number_at(entry, "output_index"), answer)
            case "tool.execution" | "tool.execution.started":
                answer.add_call(ToolCall(text_at(entry, "name"), None), is_hosted=True)
    # This API gives no reason for stopping, and only a finished answer has usage.
    if usage := object_at(payload, "usage"):
        answer.note(stop_word="stop")
        # The total is left out because it includes what connectors read, which is not output.
        answer.count(input=number_at(usage, "prompt_tokens"), output=number_at(usage, "completion_tokens"))


# WebSockets, which turn speech into text and text into speech.


def _read_socket_prompt(body: Json) -> Prompt:
    pieces = ("[audio]" if _is_audio(frame) else text_at(frame, "text") for frame in objects_at(body, FRAMES))
    return Prompt(messages_of("user", ["".join(pieces)]))


def _read_socket_payload(payload: Json, answer: Answer) -> None:
    answer.note(model=text_at(payload, "session", "model"))
    if _is_done(payload):
        answer.start_over()
        answer.note(stop_word="stop")
        openai.read_usage(object_at(payload, "usage"), answer)
    if payload.get("type") in ("transcription.text.delta", "transcription.done"):
        answer.text.append(text_at(payload, "text"))


_CONVERSATION = Endpoint(
    operation="mistral.conversations",
    provider="mistral",
    path="/v1/conversations",
    accepts=has_any("inputs"),
    accepts_unnamed=has_any("agent_id"),
    read_prompt=_read_conversation_prompt,
    read_payload=_read_conversation_payload,
    defaults=NOT_STREAMED,
    identity_fields=frozenset({"metadata"}),
)

ENDPOINTS = [
    _CONVERSATION,
    replace(
        _CONVERSATION,
        operation="mistral.conversations.append",
        path="/v1/conversations/(?P<conversation>[^/]+)(?:/(?P<method>restart))?",
        accepts=has_any("inputs", "tool_confirmations", "from_entry_id"),
        # The path is a common one. The SDK always sends `stream`, which other services are unlikely to take.
        accepts_unnamed=has_any("stream", "handoff_execution"),
    ),
    *(
        SocketEndpoint(
            operation=f"mistral.{task}.socket",
            provider="mistral",
            path=rf"/audio/{task}/realtime(?:\?|$)",
            read_prompt=_read_socket_prompt,
            read_payload=_read_socket_payload,
            audio_path=lambda frame: ("audio",) if _is_audio(frame) else (),
            cuts_audio=lambda frame: text_at(frame, "type").startswith("input_audio."),
            is_greeting=is_of_type("session.created", "session.updated"),
            is_answer=_is_done,  # the input goes on while the answer comes, and belongs to the same turn
            ends_turn=_is_done,
        )
        for task in ("transcriptions", "speech")
    ),
]
