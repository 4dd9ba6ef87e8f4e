"""AWS event-stream frames as text, so that they can be read, folded and redacted like other events.

A frame is its headers, one `name=value` a line, then a blank line and the payload. Bedrock's Invoke API wraps each
model event in base64, which is shown decoded as `"bytes":base64(...)`.
"""

import base64
import json
import re
import struct
import zlib

_STRING_HEADER = 7
_PRELUDE_SIZE = 12
_CHECKSUM_SIZE = 4
_WRAPPED = re.compile(r'"bytes":"([A-Za-z0-9+/]+=*)"')
_UNWRAPPED = re.compile(r'"bytes":base64\((.*)\)', re.DOTALL)
_EVENT_TYPE = re.compile(r"^:(?:event|exception)-type=(.*)$", re.MULTILINE)


def decode(content: bytes) -> list[str] | None:
    """The frames of `content`, or None unless encoding them gives the same bytes back."""
    frames = []
    start = 0
    try:
        while start < len(content):
            size, headers_size = struct.unpack_from(">II", content, start)
            raw = content[start : start + size]
            frame = _decode_frame(raw[_PRELUDE_SIZE:-_CHECKSUM_SIZE], headers_size)
            if encode(frame) != raw:
                return None
            frames.append(frame)
            start += size
    except (ValueError, IndexError, struct.error):
        return None
    return frames


def _decode_frame(content: bytes, headers_size: int) -> str:
    lines = []
    at = 0
    while at < headers_size:
        name_end = at + 1 + content[at]
        (value_size,) = struct.unpack_from(">H", content, name_end + 1)
        value_end = name_end + 3 + value_size
        lines.append(f"{content[at + 1 : name_end].decode()}={content[name_end + 3 : value_end].decode()}")
        at = value_end
    payload = content[headers_size:].decode()
    payload = _WRAPPED.sub(lambda found: f'"bytes":base64({base64.b64decode(found[1]).decode()})', payload, count=1)
    return "\n".join(lines) + "\n\n" + payload


def encode(frame: str) -> bytes:
    head, _, payload = frame.partition("\n\n")
    headers = b""
    for line in head.split("\n") if head else ():
        name, _, value = line.encode().partition(b"=")
        headers += struct.pack(f">B{len(name)}sBH", len(name), name, _STRING_HEADER, len(value)) + value
    body = _UNWRAPPED.sub(lambda found: f'"bytes":"{base64.b64encode(found[1].encode()).decode()}"', payload).encode()
    sizes = struct.pack(">II", _PRELUDE_SIZE + len(headers) + len(body) + _CHECKSUM_SIZE, len(headers))
    message = sizes + struct.pack(">I", zlib.crc32(sizes)) + headers + body
    return message + struct.pack(">I", zlib.crc32(message))


def as_json(frame: str) -> str:
    """The frame as the JSON text `{event type: payload}`; a base64-wrapped payload is given unwrapped."""
    head, _, payload = frame.partition("\n\n")
    event_type = _EVENT_TYPE.search(head)
    wrapped = _UNWRAPPED.search(payload)
    if wrapped and not wrapped[1].startswith("{"):  # an agent answers in plain text
        return json.dumps({event_type[1] if event_type else "": wrapped[1]})
    return f"{{{json.dumps(event_type[1] if event_type else '')}:{wrapped[1] if wrapped else payload}}}"
