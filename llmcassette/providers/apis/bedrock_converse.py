"""Bedrock Converse and ConverseStream. Nova models use the same shapes under Invoke."""

from llmcassette.base.calls import ToolCall
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.endpoint import Endpoint, has_messages
from llmcassette.providers.json_lookup import Json, as_text, number_at, object_at, objects_at, parse_json, text_at
from llmcassette.providers.prompt import Piece, Prompt, join_lines, media_text, tool_result, turn

# The id can be an ARN, which has slashes.
MODEL_PATH = "/model/(?P<model>arn:.+|[^/]+)/"
_TEXT_FORMATS = ("txt", "md", "csv", "html")


def read_prompt(body: Json) -> Prompt:
    messages = turn("system", map(_block_text, objects_at(body, "system")))
    for message in objects_at(body, "messages"):
        messages += turn(text_at(message, "role"), map(_read_block, objects_at(message, "content")))
    tools = {
        name: object_at(tool, "toolSpec", "inputSchema", "json")
        for tool in objects_at(body, "toolConfig", "tools")
        if (name := text_at(tool, "toolSpec", "name"))
    }
    schema = parse_json(text_at(body, "outputConfig", "textFormat", "structure", "jsonSchema", "schema"))
    return Prompt(messages, tools, object_at(schema) or None)


def _read_block(block: Json) -> Piece:
    if use := object_at(block, "toolUse"):
        return _read_call(use)
    if result := object_at(block, "toolResult"):
        return tool_result(_blocks_text(result), text_at(result, "toolUseId"))
    return _block_text(block)


def _blocks_text(holder: Json) -> str:
    return join_lines(map(_block_text, objects_at(holder, "content")))


def _block_text(block: Json) -> str:
    if document := object_at(block, "document"):
        source = object_at(document, "source")
        media_type = "text/plain" if document.get("format") in _TEXT_FORMATS else ""
        return text_at(source, "text") or _blocks_text(source) or media_text(media_type, text_at(source, "bytes"))
    if holder := object_at(block, "searchResult") or object_at(block, "citationsContent"):
        return _blocks_text(holder)
    tags = "".join(f"[{medium}]" for medium in ("image", "audio", "video") if medium in block)
    return (
        text_at(block, "text") or text_at(block, "guardContent", "text", "text") or as_text(block.get("json")) or tags
    )


def _read_call(use: Json) -> ToolCall:
    return tool_call(text_at(use, "name"), use.get("input"), text_at(use, "toolUseId"))


def read_payload(payload: Json, answer: Answer) -> None:
    if event := object_at(payload, "contentBlockDelta"):
        answer.text.append(text_at(event, "delta", "text"))
        answer.add_arguments(text_at(event, "delta", "toolUse", "input"), number_at(event, "contentBlockIndex"))
    elif event := object_at(payload, "contentBlockStart"):
        _add_block(object_at(event, "start"), number_at(event, "contentBlockIndex"), answer)
    else:
        _read_response(object_at(payload, "messageStop") or object_at(payload, "metadata") or payload, answer)


def _read_response(response: Json, answer: Answer) -> None:
    routed_to = text_at(response, "trace", "promptRouter", "invokedModelId")
    answer.note(model=routed_to, stop_word=text_at(response, "stopReason"))
    for block in objects_at(response, "output", "message", "content"):
        _add_block(block, None, answer)
    if response.get("stopReason") == "content_filtered":  # a guardrail, in contrast, may only have masked a name
        answer.refusal.append("".join(answer.text))
    read_usage(object_at(response, "usage"), answer)


def _add_block(block: Json, slot: int | None, answer: Answer) -> None:
    answer.text += [text_at(part, "text") for part in [block, *objects_at(block, "citationsContent", "content")]]
    use = object_at(block, "toolUse")
    if use.get("type") == "server_tool_use":
        answer.add_call(ToolCall(text_at(use, "name"), None), is_hosted=True)
    elif use:
        answer.add_call(_read_call(use), slot)


def read_usage(usage: Json, answer: Answer) -> None:
    def tokens(kind: str) -> int | None:
        return number_at(usage, f"{kind}Tokens") or number_at(usage, f"{kind}TokenCount")

    answer.count(
        uncached_input=tokens("input"),
        output=tokens("output"),
        cache_read=tokens("cacheReadInput"),
        cache_write=tokens("cacheWriteInput"),
    )


ENDPOINTS = [
    Endpoint(
        operation="bedrock",
        provider="aws",
        path=MODEL_PATH + "(?P<method>converse|converse-stream)",
        accepts=lambda body: has_messages(body) or "promptVariables" in body,
        read_prompt=read_prompt,
        read_payload=read_payload,
        identity_fields=frozenset({"requestMetadata", "projectIdentifier"}),
    )
]
