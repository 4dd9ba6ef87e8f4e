"""Gemini Interactions: a list of typed steps, which the server keeps."""

from typing import Any

from llmcassette.base.calls import ToolCall
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.apis import gemini, openai_chat
from llmcassette.providers.endpoint import Endpoint, has_any
from llmcassette.providers.json_lookup import Json, as_text, items_at, number_at, object_at, objects_at, sum_at, text_at
from llmcassette.providers.prompt import Piece, Prompt, any_object, content_text, part_text, tool_result, turn

_STEP_ROLES = {"user_input": "user", "system_input": "system", "model_output": "assistant"}


def read_prompt(body: Json) -> Prompt:
    turns: list[tuple[str, list[Piece]]] = [("system", [content_text(body.get("system_instruction"))])]
    for item in items_at(body, "input"):
        kind = text_at(item, "type")
        if role := _STEP_ROLES.get(kind) or text_at(item, "role"):
            turns.append((role, [_read_piece(part) for part in items_at(item, "content")]))
        elif piece := _read_piece(item):
            # Bare parts make up one user turn, and calls belong to the model's turn before them.
            role = "assistant" if kind.endswith("_call") else "user"
            if turns[-1][0] != role:
                turns.append((role, []))
            turns[-1][1].append(piece)
    messages = [message for role, pieces in turns for message in turn(role, pieces)]
    return Prompt(messages, openai_chat.read_tools(objects_at(body, "tools")), _read_schema(body))


def _read_piece(item: Any) -> Piece:
    match text_at(item, "type"):
        case "function_call":
            return _read_call(item)
        case "function_result":
            result = item.get("result")
            text = content_text(result) if isinstance(result, list) else ""
            return tool_result(text or as_text(result), text_at(item, "call_id"))
    return part_text(item)


def _read_call(step: Json) -> ToolCall:
    return tool_call(text_at(step, "name"), step.get("arguments"), text_at(step, "id"))


def _read_schema(body: Json) -> Any:
    for wanted in objects_at(body, "response_format"):
        if wanted.get("type") not in ("text", "image", "audio", "video"):
            return wanted
        if "schema" in wanted or wanted.get("mime_type") == "application/json":
            return object_at(wanted, "schema") or any_object()
    return any_object() if body.get("response_mime_type") == "application/json" else None


def read_payload(payload: Json, answer: Answer) -> None:
    slot = number_at(payload, "index")
    if "delta" in payload:
        _add_step(object_at(payload, "delta"), slot, answer)
    elif "step" in payload:
        _add_step(object_at(payload, "step"), slot, answer)
    elif "interaction" in payload or "event_type" not in payload:
        _read_interaction(object_at(payload, "interaction") or payload, answer)


def _read_interaction(interaction: Json, answer: Answer) -> None:
    status = text_at(interaction, "status")
    answer.note(model=text_at(interaction, "model"), stop_word="" if status in ("queued", "in_progress") else status)
    answer.kept_ids |= {text_at(interaction, name) for name in ("id", "environment_id", "continuation_token")}
    if steps := objects_at(interaction, "steps") or objects_at(interaction, "outputs"):
        answer.start_over()
    for step in steps:
        _add_step(step, None, answer)
    read_usage(object_at(interaction, "usage"), answer)


def read_usage(usage: Json, answer: Answer) -> None:
    answer.count(
        input=sum_at(usage, "total_input_tokens", "total_tool_use_tokens"),
        output=sum_at(usage, "total_output_tokens", "total_thought_tokens"),
        cache_read=number_at(usage, "total_cached_tokens"),
    )


def _add_step(step: Json, slot: int | None, answer: Answer) -> None:
    match text_at(step, "type"):
        case "text":
            answer.text.append(text_at(step, "text"))
        case "model_output":
            answer.text += [text_at(part, "text") for part in objects_at(step, "content")]
        case "function_call":
            answer.add_call(_read_call(step), slot)
        case "arguments_delta":
            answer.add_arguments(text_at(step, "arguments"), slot)
        case "user_input" | "function_result":
            # The steps may repeat the input, and only what follows it is this call's answer.
            answer.start_over()


ENDPOINTS = [
    Endpoint(
        operation="gemini.interactions",
        provider="google",
        path=gemini.VERSION_AND_PROJECT + "/interactions",
        accepts=has_any("input", "previous_interaction_id", "continuation_token"),
        accepts_unnamed=lambda body: "agent_config" in body or text_at(body, "agent").startswith("deep-research"),
        read_prompt=read_prompt,
        read_payload=read_payload,
        defaults={"stream": False, "background": False},
        identity_fields=frozenset({"labels", "cache_control"}),
    )
]
