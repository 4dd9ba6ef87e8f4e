"""Bodies between the bytes on the wire and the decoded form that is matched and stored."""

import json
import marshal
import re
from contextlib import suppress
from email.message import Message
from email.parser import HeaderParser
from typing import Any
from urllib.parse import parse_qsl

import pydantic_core

from llmcassette.base.exchange import Body, Form
from llmcassette.base.streams import Framing, Stream

# JSON nested deeper than this is kept as text, so that no walk over a body can overflow the stack.
MAX_JSON_DEPTH = 100

_JSON_START = re.compile(rb"[ \t\r\n]*[\[{]")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def compact_json(value: Any) -> str:
    return _compact(value)


def fingerprint(value: Any) -> bytes:
    """Equal only for values that are equal in type and in key order too, which `==` does not check."""
    # With `repr` instead, the benchmark's agent takes 1.6 times the instructions, both to record and to replay.
    # Version 2 is the last that writes equal values alike, however their objects are shared.
    return marshal.dumps(value, 2)


def parse_json(content: bytes | str) -> Any:
    """Pydantic's parser is several times the faster, but refuses lone surrogates, which models do produce."""
    try:
        return pydantic_core.from_json(content)
    except ValueError:
        return json.loads(content.decode() if isinstance(content, bytes) else content)


def decode_request_body(content_type: str, content: bytes) -> Body:
    if not content:
        return None
    # Some clients send JSON under no content type, or a wrong one.
    if (value := _json(content)) is not None:
        return value
    media_type = content_type.lower()
    if media_type.startswith("multipart/") and (form := _multipart(content_type, content)):
        return form
    text = _text_or_bytes(content)
    if media_type.startswith("application/x-www-form-urlencoded") and isinstance(text, str) and "=" in text:
        return _form(parse_qsl(text, keep_blank_values=True, errors="surrogateescape"))
    return text


def decode_response_body(content_type: str, content: bytes) -> Body:
    if not content:
        return None
    media_type = content_type.lower()
    framing = _declared_framing(media_type)
    if framing is None and "json" in media_type:
        if (value := _json(content)) is not None:
            return value
        if content.startswith(b"{") and b"}\n{" in content:
            framing = "lines"
    if framing is None and content.startswith((b"data:", b"event:")):
        framing = "sse"
    return (framing and Stream.split(framing, content)) or _text_or_bytes(content)


def encode_body(body: Body, content_type: str = "") -> list[bytes]:
    """A response body as the chunks to replay: one for each event of a stream."""
    if body is None:
        return []
    if isinstance(body, Stream):
        return body.chunks()
    if isinstance(body, bytes):
        return [body]
    if isinstance(body, str):
        return [body.encode("utf-8", "backslashreplace")]
    if "charset" not in content_type or "utf-8" in content_type.lower():
        with suppress(ValueError):  # a lone surrogate has to be an escape again
            return [pydantic_core.to_json(body)]
    return [json.dumps(body).encode()]


def _declared_framing(media_type: str) -> Framing | None:
    if "event-stream" in media_type:
        return "sse"
    if "amazon.eventstream" in media_type:
        return "aws"
    if "ndjson" in media_type or "jsonl" in media_type or "stream+json" in media_type:
        return "lines"
    return None


def _json(content: bytes) -> dict[str, Any] | list[Any] | None:
    if not _JSON_START.match(content):
        return None
    try:
        value: dict[str, Any] | list[Any] = parse_json(content)
    except (ValueError, RecursionError):
        return None
    return None if too_deep(value) else value


def too_deep(value: Any, limit: int = MAX_JSON_DEPTH) -> bool:
    level = [value]
    for _ in range(limit):
        level = [
            child
            for node in level
            for child in (node.values() if type(node) is dict else node)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return False
    return True


def _text_or_bytes(content: bytes) -> str | bytes:
    try:
        return content if _CONTROL.search(content, 0, 1024) else content.decode()
    except UnicodeDecodeError:
        return content


def _multipart(content_type: str, content: bytes) -> Form | None:
    # The email parser reads whole bodies line by line, at many times an upload's size; here it gets only headers.
    envelope = Message()
    envelope["content-type"] = content_type
    boundary = f"--{envelope.get_boundary()}".encode()
    *parts, closing = content.split(b"\r\n" + boundary)
    if not parts or not parts[0].startswith(boundary) or not closing.startswith(b"--"):
        return None
    parts[0] = parts[0][len(boundary) :]
    fields: list[tuple[str, Any]] = []
    for part in parts:
        head, _, data = part.partition(b"\r\n\r\n")
        headers = HeaderParser().parsestr(head.decode("utf-8", "replace").lstrip())
        value: Any = _text_or_bytes(data)
        if (filename := headers.get_filename()) is not None:
            value = {"filename": filename, "content_type": headers.get_content_type(), "content": value}
        fields.append((str(headers.get_param("name", "", "content-disposition")), value))
    return _form(fields)


def _form(fields: list[tuple[str, Any]]) -> Form:
    by_name: dict[str, list[Any]] = {}
    for name, value in fields:
        by_name.setdefault(name, []).append(value)
    return Form({name: values[0] if len(values) == 1 else values for name, values in by_name.items()})
