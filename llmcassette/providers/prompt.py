"""What a request says, and the pieces that most APIs build it from."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from llmcassette.base.calls import Message, ToolCall
from llmcassette.providers.json_lookup import Json, as_text, items_at, object_at, text_at

# One part of a turn: text, a call to a tool, or a tool's result.
Piece: TypeAlias = str | ToolCall | Message

_ROLES = {"developer": "system", "model": "assistant", "chatbot": "assistant", "function": "tool", "": "user"}
_MEDIA = ("image", "audio", "video")
_UNSPOKEN_PARTS = ("thinking", "reasoning", "thought")


@dataclass(slots=True)
class Prompt:
    messages: list[Message] = field(default_factory=list)
    tools: dict[str, Any] = field(default_factory=dict)
    response_schema: Any = None


def messages_of(role: str, pieces: Iterable[Piece]) -> list[Message]:
    """The messages of one turn: its tool results, then its own text and tool calls if it has any."""
    messages: list[Message] = []
    texts, calls = [], []
    for piece in pieces:
        if isinstance(piece, str):
            texts.append(piece)
        elif isinstance(piece, ToolCall):
            calls.append(piece)
        else:
            messages.append(piece)
    message = Message(role=_ROLES.get(role.lower(), role.lower()), content=join_lines(texts))
    if calls:
        message["tool_calls"] = calls
    return [*messages, message] if calls or message["content"] else messages


def tool_result(content: str, call_id: str = "") -> Message:
    message = Message(role="tool", content=content)
    if call_id:
        message["tool_call_id"] = call_id
    return message


def each_as_message(inputs: Any, role: str = "user") -> list[Message]:
    """One message for each text in a batch, such as the inputs to embed."""
    batch = items_at(inputs)
    if batch and isinstance(batch[0], int):
        batch = [batch]
    return [Message(role=role, content=_input_text(item)) for item in batch]


def _input_text(item: Any) -> str:
    if isinstance(item, list) and item and isinstance(item[0], int):
        return "[tokens]"
    if isinstance(item, dict) and "content" in item:
        return content_text(item["content"])
    if isinstance(item, dict) and "type" not in item:
        return document_text(item)
    return content_text(item)


def document_text(document: Any) -> str:
    """A document that is a string, or an object of any fields, perhaps wrapped in `data`."""
    data = document.get("data", document) if isinstance(document, dict) else document
    return join_lines(map(as_text, data.values())) if isinstance(data, dict) else as_text(data)


def join_lines(texts: Iterable[str]) -> str:
    return "\n".join(filter(None, texts))


def content_text(content: Any) -> str:
    """The text of a string or of a list of parts that each have a `type`."""
    return join_lines(map(part_text, items_at(content)))


def part_text(part: Any) -> str:
    if not isinstance(part, dict):
        return part if isinstance(part, str) else ""
    kind = text_at(part, "type")
    if any(word in kind for word in _UNSPOKEN_PARTS):
        return ""
    if text := text_at(part, "text") or text_at(part, "refusal"):
        return text
    if medium := next((medium for medium in _MEDIA if medium in kind), None):
        return f"[{medium}]"
    if "file" in kind or "document" in kind:
        return _attachment_text(part)
    if kind == "search_result":
        return content_text(part.get("content"))
    return f"[{kind}]" if kind and not kind.endswith("text") else ""


def _attachment_text(part: Json) -> str:
    if "document" in part:
        return document_text(part["document"])
    source = object_at(part, "source") or object_at(part, "file") or part
    if source.get("type") == "text":
        return text_at(source, "data")
    if source.get("type") == "content":
        return content_text(source.get("content"))
    head, _, data = text_at(source, "file_data").removeprefix("data:").partition(";base64,")
    if data:
        return media_text(head, data)
    return media_text(text_at(source, "media_type") or text_at(source, "mime_type"), text_at(source, "data"))


def media_text(media_type: str, base64_data: str = "") -> str:
    """The text of a text file, and a tag such as `[image]` for anything else."""
    family = media_type.partition("/")[0]
    if family in _MEDIA:
        return f"[{family}]"
    is_text = family == "text" or media_type.endswith(("json", "xml", "yaml"))
    return (is_text and decode_base64(base64_data).decode("utf-8", "replace")) or "[file]"


def decode_base64(data: str) -> bytes:
    """Either alphabet, padded or not; empty if `data` is not base64."""
    try:
        return base64.urlsafe_b64decode(data + "==")
    except ValueError:
        return b""


def any_object() -> Json:
    """The schema of JSON mode."""
    return {"type": "object"}
