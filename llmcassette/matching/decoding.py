"""A request as it left the client, turned into the shape that is matched and stored."""

import zlib
from contextlib import suppress

from llmcassette.base.bodies import decode_request_body
from llmcassette.base.exchange import Request, WireRequest

ANSWER_HEADERS = frozenset(
    {
        "anthropic-version",
        "anthropic-beta",
        "openai-beta",
        "api-revision",
        "x-amzn-bedrock-guardrailidentifier",
        "x-amzn-bedrock-guardrailversion",
        "x-amzn-bedrock-trace",
        "x-amzn-bedrock-service-tier",
        "x-amzn-bedrock-performanceconfig-latency",
    }
)


def decode_request(wire: WireRequest) -> Request:
    """The request in its stored shape, but not yet redacted."""
    headers, content = wire.headers, wire.content
    if headers.get("content-encoding") in ("gzip", "deflate"):
        with suppress(zlib.error):
            content = zlib.decompress(content, wbits=47)
    kept = {name: headers[name] for name in sorted(ANSWER_HEADERS.intersection(headers))}
    return Request(wire.method.upper(), wire.url, kept, decode_request_body(headers.get("content-type", ""), content))
