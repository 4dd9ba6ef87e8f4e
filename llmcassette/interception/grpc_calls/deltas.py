"""Makes the messages of a stream quickly. Most differ from the others in one piece of text, and need no conversion.

That text stands in the JSON and in the wire format as the same bytes, and all around it depends only on its length. So
one message of each length is converted, and the others are spliced.
"""

from collections.abc import Callable
from os.path import commonprefix

_FEWEST = 50  # for fewer messages, it saves less than it costs
_QUOTE, _ESCAPE = b'"\\'


def splicing(convert: Callable[[bytes], bytes], payloads: list[bytes]) -> Callable[[bytes], bytes]:
    """`convert`, from JSON to the wire format, made quicker for `payloads`."""
    if len(payloads) < _FEWEST:
        return convert
    samples = payloads[len(payloads) // 2 :][:3]
    head = b"".join(_common_start(samples).rpartition(b'"')[:2])
    tail = b"".join(_common_start([one[::-1] for one in samples]).rpartition(b'"')[:2])[::-1]
    wrappings: dict[int, tuple[bytes, bytes] | None] = {}

    def wrapping(length: int) -> tuple[bytes, bytes] | None:
        """What comes before and after a text of this length. None if it is no plain text, such as an enum's name."""
        try:
            one, other = (convert(head + letter * length + tail) for letter in (b"a", b"b"))
        except Exception:  # protobuf has errors of several kinds
            return None
        before = _common_start([one, other])
        after = one[len(before) + length :]
        return (
            (before, after)
            if (one, other) == (before + b"a" * length + after, before + b"b" * length + after)
            else None
        )

    def spliced(payload: bytes) -> bytes:
        text = payload[len(head) : -len(tail)]
        if text and payload.startswith(head) and payload.endswith(tail) and _QUOTE not in text and _ESCAPE not in text:
            if len(text) not in wrappings:
                wrappings[len(text)] = wrapping(len(text))
            if around := wrappings[len(text)]:
                return text.join(around)
        return convert(payload)

    return spliced


def _common_start(samples: list[bytes]) -> bytes:
    return commonprefix(samples) or b""
