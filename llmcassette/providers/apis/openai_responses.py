"""OpenAI Responses, with its token counting and compaction, and the agent sessions that share its items."""

from dataclasses import replace

from llmcassette.base.calls import Message, ToolCall
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.apis import openai
from llmcassette.providers.endpoint import NOT_STREAMED, Endpoint, has_any
from llmcassette.providers.json_lookup import Json, as_text, items_at, number_at, object_at, objects_at, text_at
from llmcassette.providers.prompt import Prompt, content_text, join_lines, messages_of, part_text, tool_result

# Built-in tools that the application runs, and the field that holds their arguments. The server runs the others.
_CLIENT_TOOLS = {
    "computer_call": "action",
    "local_shell_call": "action",
    "shell_call": "action",
    "apply_patch_call": "operation",
}


def read_prompt(body: Json) -> Prompt:
    messages = messages_of("system", [content_text(body.get("instructions"))])
    for item in items_at(body, "input"):
        if not isinstance(item, dict):
            messages += messages_of("user", [text_at(item)])
        elif call := _read_call(item):
            add_call_to(call, messages)
        elif text_at(item, "type").endswith("_call_output"):
            messages.append(tool_result(_output_text(item), text_at(item, "call_id")))
        elif "role" in item:
            messages += messages_of(text_at(item, "role"), [content_text(item.get("content"))])
    # Items of the input can bring further tools.
    offers = [body, *objects_at(body, "input")]
    tools = openai.read_tools([tool for offer in offers for tool in objects_at(offer, "tools")])
    return Prompt(messages, tools, openai.read_schema(object_at(body, "text", "format")))


def add_call_to(call: ToolCall, messages: list[Message]) -> None:
    # Here each call is an item of its own; other APIs hold a turn's calls in one message.
    if not messages or messages[-1]["role"] != "assistant":
        messages.append(Message(role="assistant", content=""))
    messages[-1].setdefault("tool_calls", []).append(call)


def _output_text(item: Json) -> str:
    return join_lines(part_text(part) if text_at(part, "type") else as_text(part) for part in items_at(item, "output"))


def _read_call(item: Json) -> ToolCall | None:
    kind, name, call_id = text_at(item, "type"), text_at(item, "name"), text_at(item, "call_id")
    if kind == "function_call":
        return tool_call(name, item.get("arguments"), call_id)
    if kind == "tool_search_call" and item.get("execution") == "client":
        return tool_call("tool_search", item.get("arguments"), call_id)
    if kind == "custom_tool_call":
        return ToolCall(name, text_at(item, "input"), call_id or None)
    if kind in _CLIENT_TOOLS:
        return tool_call(kind.removesuffix("_call"), item.get(_CLIENT_TOOLS[kind]) or item.get("actions"), call_id)
    return None


def _add_hosted_call(item: Json, answer: Answer) -> None:
    kind = text_at(item, "type")
    if kind in ("mcp_call", "mcp_approval_request"):
        answer.add_call(tool_call(text_at(item, "name"), item.get("arguments")), is_hosted=True)
    elif kind.endswith("_call"):
        answer.add_call(ToolCall(kind.removesuffix("_call"), None), is_hosted=True)


def read_payload(payload: Json, answer: Answer) -> None:
    slot = number_at(payload, "output_index")
    match text_at(payload, "type"):
        case "response.output_text.delta":
            answer.text.append(text_at(payload, "delta"))
        case "response.refusal.delta":
            answer.refusal.append(text_at(payload, "delta"))
        case "response.function_call_arguments.delta" | "response.custom_tool_call_input.delta":
            answer.add_arguments(text_at(payload, "delta"), slot)
        case "response.output_item.added":
            if call := _read_call(object_at(payload, "item")):
                answer.add_call(call, slot)
        case "response.output_item.done":
            if call := _read_call(object_at(payload, "item")):
                answer.replace_call(call, slot)
            else:
                _add_hosted_call(object_at(payload, "item"), answer)
        case "":
            _read_response(payload, answer)
        case _ if "response" in payload:
            _read_response(object_at(payload, "response"), answer)


def _read_response(response: Json, answer: Answer) -> None:
    status = text_at(response, "incomplete_details", "reason") or text_at(response, "status")
    answer.note(model=text_at(response, "model"), stop_word="" if status in ("queued", "in_progress") else status)
    openai.read_usage(object_at(response, "usage"), answer)
    answer.kept_ids |= {text_at(response, "id"), text_at(response, "conversation", "id")}
    if output := objects_at(response, "output"):
        answer.start_over()
    for item in output:
        answer.kept_ids.add(text_at(item, "container_id"))
        if call := _read_call(item):
            answer.add_call(call)
        # A compaction gives the user's messages back as well.
        elif item.get("type") == "message" and item.get("role", "assistant") == "assistant":
            for part in objects_at(item, "content"):
                answer.text.append(text_at(part, "text"))
                answer.refusal.append(text_at(part, "refusal"))
        else:
            _add_hosted_call(item, answer)


# Agent sessions. The answer is in the response only if the request that starts a session streams it.


def _read_session_prompt(body: Json) -> Prompt:
    # An agent's settings have the names that Responses gives them.
    prompt = read_prompt({**object_at(body, "agent"), "input": body.get("input")})
    for event in objects_at(body, "events"):
        if event.get("type") == "agent.session.input.tool_result":
            result = _output_text(event) or text_at(event, "error")
            prompt.messages.append(tool_result(result, text_at(event, "call_id")))
        else:
            prompt.messages += read_prompt(event).messages
    return prompt


def _read_session_payload(payload: Json, answer: Answer) -> None:
    match text_at(payload, "type").removeprefix("agent.session."):
        case "turn.output_text.delta":
            answer.text.append(text_at(payload, "delta"))
        case "turn.item.done":
            if call := _read_call(object_at(payload, "item")):
                answer.add_call(call)
            else:
                _add_hosted_call(object_at(payload, "item"), answer)
        case "turn.completed" | "turn.failed" | "turn.cancelled":
            answer.note(stop_word=text_at(payload, "turn", "status"))
            openai.read_usage(object_at(payload, "usage"), answer)
        case "requires_action":
            answer.note(stop_word="requires_action")
    session = object_at(payload, "session") if "type" in payload else payload
    answer.note(model=text_at(session, "agent", "model"))
    answer.kept_ids |= {text_at(session, "id"), text_at(session, "environment", "id")}
    openai.read_usage(object_at(session, "usage"), answer)


def _has_session_input(body: Json) -> bool:
    return any(text_at(event, "type").startswith("agent.session.input.") for event in objects_at(body, "events"))


_SESSION = Endpoint(
    operation="openai.agents.sessions",
    provider="openai",
    path="/agents/sessions",
    accepts=lambda body: bool(body.get("input")) or _has_session_input(body),
    accepts_unnamed=has_any("agent", "agent_id"),
    read_model=lambda body: text_at(body, "agent", "model"),
    read_prompt=_read_session_prompt,
    read_payload=_read_session_payload,
    defaults=NOT_STREAMED,
    identity_fields=openai.IDENTITY_FIELDS,
)

ENDPOINTS = [
    Endpoint(
        operation="openai.responses",
        provider="openai",
        path=openai.AZURE_DEPLOYMENT + "/responses(?:/(?P<method>compact|input_tokens))?",
        accepts=has_any("input", "prompt", "instructions", "previous_response_id", "conversation"),
        # A stored prompt brings its own model.
        accepts_unnamed=lambda body: text_at(body, "prompt", "id").startswith("pmpt_"),
        read_prompt=read_prompt,
        read_payload=read_payload,
        defaults={"stream": False, "background": False},
        identity_fields=openai.IDENTITY_FIELDS,
        conversation_field="conversation",
    ),
    _SESSION,
    replace(
        _SESSION,
        operation="openai.agents.events",
        path="/agents/sessions/(?P<conversation>[^/]+)/events",
        accepts_unnamed=_has_session_input,
    ),
]
