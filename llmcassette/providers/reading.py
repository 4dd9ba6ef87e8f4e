"""An exchange read as a provider-neutral `Call`."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from llmcassette.base.calls import Call, Usage
from llmcassette.base.exchange import Body, Exchange, Response
from llmcassette.base.streams import Stream
from llmcassette.providers.answer import Answer
from llmcassette.providers.endpoint import Endpoint
from llmcassette.providers.json_lookup import items_at, object_at, parse_json
from llmcassette.providers.model_calls import as_model_call

# Every API gives the model, the usage and its ids within this many payloads of a stream's start or end.
_OPENING_PAYLOADS = 2
_CLOSING_PAYLOADS = 3


def read_call(exchange: Exchange) -> Call | None:
    """As much as can be read of a model call, however damaged; None for any other exchange."""
    request, response = exchange.request, exchange.response
    found = as_model_call(request)
    if found is None:
        return None
    prompt = found.endpoint.read_prompt(object_at(request.body))
    answer = read_answer(found.endpoint, response, payloads_of(response.body))
    return Call(
        provider=found.provider,
        model=found.model,
        served_model=answer.served_model or None,
        fingerprint=answer.fingerprint or None,
        messages=prompt.messages,
        tools=prompt.tools,
        response_schema=prompt.response_schema,
        text="".join(answer.text),
        tool_calls=answer.tool_calls(),
        refusal="".join(answer.refusal) or None,
        finish_reason=answer.finish_reason(),
        usage=answer.usage(),
        elapsed=exchange.elapsed,
        scripted=exchange.scripted,
        request=request,
        response=response,
    )


def served_model(exchange: Exchange) -> str | None:
    return skim(exchange).served_model or None


def usage(exchange: Exchange) -> Usage | None:
    return skim(exchange).usage()


def skim(exchange: Exchange) -> Answer:
    """The answer without the middle of its stream: good for all but its text and tool calls."""
    found = as_model_call(exchange.request)
    if found is None:
        return Answer()
    body = exchange.response.body
    # Any number of other frames may follow the end of a WebSocket's turn.
    payloads = _ends(body) if isinstance(body, Stream) and not exchange.response.turn else payloads_of(body)
    return read_answer(found.endpoint, exchange.response, payloads)


def payloads_of(body: Body) -> Iterable[Any]:
    if isinstance(body, Stream):
        return body.payloads()
    # JSON under a wrong content type is stored as text, and a JSON array is Gemini's stream without SSE.
    return items_at(parse_json(body) if isinstance(body, str) else body)


def _ends(stream: Stream) -> Iterator[Any]:
    yield from islice(stream.payloads(), _OPENING_PAYLOADS)
    closing: list[Any] = []
    for event in reversed(stream.events):
        closing[:0] = Stream(stream.framing, [event]).payloads()
        if len(closing) >= _CLOSING_PAYLOADS:
            break
    yield from closing


def read_answer(endpoint: Endpoint, response: Response, payloads: Iterable[Any]) -> Answer:
    answer = Answer(served_model=response.turn.served_model if response.turn else "")
    if not response.ok:
        return answer
    for payload in payloads:
        if isinstance(payload, dict):
            endpoint.read_payload(payload, answer)
    if endpoint.answers_in_plain_text and isinstance(response.body, str) and not any(answer.text):
        answer.text.append(response.body)
    if endpoint.usage_headers and answer.usage() is None:
        sent, received = (_header_number(response, name) for name in endpoint.usage_headers)
        answer.count(input=sent, output=received)
    return answer


def _header_number(response: Response, name: str) -> int | None:
    try:
        return int(response.headers[name])
    except (KeyError, ValueError):
        return None
