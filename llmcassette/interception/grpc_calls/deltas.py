"""Makes the messages of a stream quickly. Most differ from the others in one piece of text, and need no conversion.

That text stands in the JSON and in the wire format as the same bytes, and all around it depends only on its length. So
one message of each length is converted, and the others are spliced.
"""

from collections.abc import Callable
from functools import cache, partial
from os.path import commonprefix

_FEWEST = 50  # for fewer messages, it saves less than it costs
_QUOTE, _ESCAPE = b'"\\'


def convert_all(convert: Callable[[bytes], bytes], payloads: list[bytes]) -> list[bytes]:
    """What `convert`, from JSON to the wire format, would give for each of `payloads`."""
    if len(payloads) < _FEWEST:
        return list(map(convert, payloads))
    samples = payloads[len(payloads) // 2 :][:3]
    head = b"".join(_common_start(samples).rpartition(b'"')[:2])
    tail = b"".join(_common_start([one[::-1] for one in samples]).rpartition(b'"')[:2])[::-1]
    wrapping = cache(partial(_wrapping, lambda text: convert(head + text + tail)))
    messages = []
    for payload in payloads:
        text = payload.removeprefix(head).removesuffix(tail)  # a quote is left if only one of them is there
        is_plain = text and text != payload and _QUOTE not in text and _ESCAPE not in text
        around = is_plain and wrapping(len(text))
        messages.append(text.join(around) if around else convert(payload))
    return messages


def _wrapping(message_with: Callable[[bytes], bytes], length: int) -> tuple[bytes, bytes] | None:
    """What comes before and after a text of this length. None if it is no plain text, such as an enum's name."""
    probe = b"W" * length  # base64 too, so that a field of bytes does not pass for text
    try:
        message = message_with(probe)
    except Exception:  # protobuf has errors of several kinds
        return None
    before, found, after = message.partition(probe)
    return (before, after) if found and message.rfind(probe) == len(before) else None


def _common_start(samples: list[bytes]) -> bytes:
    return commonprefix(samples) or b""
