"""Keeps a secret whole where an upload's chunks cut it in two, since redaction sees one request at a time.

Such requests are stored as one frame: their bytes run together, and the rest of each beside them. Replay joins as many
as the recording did. Every other request is a frame of its own.
"""

from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from llmcassette.base.bodies import parse_json
from llmcassette.base.spans import Span
from llmcassette.base.websockets import TEXT, Frame
from llmcassette.interception.grpc_calls.messages import Codec

_CHUNKS = "@chunks"


class Chunk(NamedTuple):
    """A request with bytes in it."""

    request: bytes
    content: bytes
    rest: bytes  # the request without its content


def chunk_in(codec: Codec, request: bytes) -> Chunk:
    return Chunk(request, *codec.split_off_content(request))


def frames_of(codec: Codec, chunks: list[Chunk], secrets_in: Callable[[str], list[Span]]) -> Iterator[Frame]:
    texts = [chunk.content.decode(errors="replace") for chunk in chunks]
    secrets = secrets_in("".join(texts)) if len(chunks) > 1 else []
    ends = enumerate(accumulate(map(len, texts)), 1)
    clean_cuts = [number for number, at in ends if not any(start < at < end for start, end, _ in secrets)]
    for start, end in pairwise([0, *clean_cuts]):
        yield frame_of(codec, chunks[start:end])


def frame_of(codec: Codec, chunks: list[Chunk]) -> Frame:
    if len(chunks) == 1:
        return Frame(TEXT, codec.request_json(chunks[0].request))
    rests = [{"size": len(one.content), "rest": parse_json(codec.request_json(one.rest))} for one in chunks]
    return Frame(TEXT, codec.bytes_json(b"".join(one.content for one in chunks), {_CHUNKS: rests}))


def requests_in(recorded_frame: Any) -> int:
    return len(recorded_frame[_CHUNKS]) if isinstance(recorded_frame, dict) and _CHUNKS in recorded_frame else 1
