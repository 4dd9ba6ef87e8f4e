"""An exchange read as a provider-neutral `Call`, and what it holds beyond that."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

from llmcassette.base.calls import Call, ToolCall, Usage
from llmcassette.base.exchange import Body, Exchange, Response
from llmcassette.base.streams import Stream
from llmcassette.providers.answer import Answer
from llmcassette.providers.endpoint import Endpoint
from llmcassette.providers.json_lookup import (
    Json,
    as_text,
    items_at,
    number_at,
    object_at,
    objects_at,
    parse_json,
    value_at,
)
from llmcassette.providers.model_calls import as_model_call

# Every API gives the model, the usage and its ids within this many payloads of a stream's start or end.
_OPENING_PAYLOADS = 2
_CLOSING_PAYLOADS = 3
_CHOICE_FIELDS = ("choices", "candidates", "outputs")


@dataclass(frozen=True, slots=True)
class AnswerDetails:
    further_choices: list[Call]  # the call as it would read had each of them come first
    hosted_calls: list[ToolCall]  # of tools that the provider runs; a built-in tool's `arguments` are None
    error: str  # that came under a good status, as it must once a stream has begun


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
        **_said(answer),
        usage=answer.usage(),
        elapsed=exchange.elapsed,
        scripted=exchange.scripted,
        request=request,
        response=response,
    )


def read_details(call: Call) -> AnswerDetails:
    """What a `Call` leaves out, which only a comparison needs."""
    found = as_model_call(call.request)
    if found is None or not call.response.ok:
        return AnswerDetails([], [], "")
    payloads = [payload for payload in payloads_of(call.response.body) if isinstance(payload, dict)]
    indexes = {number_at(one, "index") for payload in payloads for one in _choices(payload)}
    choices = []
    for index in sorted(filter(None, indexes)):
        answer = read_answer(found.endpoint, call.response, (_with_only(index, payload) for payload in payloads))
        choices.append(replace(call, **_said(answer)))
    hosted = read_answer(found.endpoint, call.response, payloads).tool_calls(hosted=True)
    return AnswerDetails(choices, hosted, as_text(next(filter(None, map(_error_in, payloads)), None)))


def _said(answer: Answer) -> dict[str, Any]:
    """The fields of a `Call` that differ from one choice to the next."""
    return {
        "text": "".join(answer.text),
        "tool_calls": answer.tool_calls(),
        "refusal": "".join(answer.refusal) or None,
        "finish_reason": answer.finish_reason(),
    }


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


def _choices(payload: Json) -> list[Json]:
    return [one for name in _CHOICE_FIELDS for one in objects_at(payload, name)]


def _with_only(index: int, payload: Json) -> Json:
    chosen = [{**one, "index": 0} for one in _choices(payload) if one.get("index") == index]
    return payload | {name: chosen for name in _CHOICE_FIELDS if name in payload}


def _error_in(payload: Json) -> Any:
    is_error = payload.get("type") == "error" or any(name.endswith("Exception") for name in payload)  # AWS
    error = payload.get("error") or value_at(payload, "response", "error") or value_at(payload, "delta", "error")
    # Some servers fill in every field of the schema, the unused ones with empty values.
    if any(error.values()) if isinstance(error, dict) else error:
        return error
    return payload if is_error else None
