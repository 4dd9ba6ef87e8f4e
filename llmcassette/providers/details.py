"""What a response holds beyond its `Call`, which a comparison or a check must not overlook."""

from dataclasses import dataclass, replace
from typing import Any

from llmcassette.base.calls import Call, ToolCall
from llmcassette.providers.json_lookup import Json, as_text, number_at, objects_at, value_at
from llmcassette.providers.model_calls import as_model_call
from llmcassette.providers.reading import payloads_of, read_answer

_CHOICE_FIELDS = ("choices", "candidates")


@dataclass(frozen=True, slots=True)
class AnswerDetails:
    further_choices: list[Call]  # the call as it would read had each of them come first
    hosted_calls: list[ToolCall]  # of tools that the provider runs; a built-in tool's `arguments` are None
    error: str  # that came under a good status, as it must once a stream has begun


def read_details(call: Call) -> AnswerDetails:
    found = as_model_call(call.request)
    if found is None or not call.response.ok:
        return AnswerDetails([], [], "")
    payloads = [payload for payload in payloads_of(call.response.body) if isinstance(payload, dict)]
    indexes = {number_at(one, "index") for payload in payloads for one in _choices(payload)}
    choices = []
    for index in sorted(filter(None, indexes)):
        answer = read_answer(found.endpoint, call.response, (_with_only(index, payload) for payload in payloads))
        choices.append(
            replace(
                call,
                text="".join(answer.text),
                tool_calls=answer.tool_calls(),
                refusal="".join(answer.refusal) or None,
                finish_reason=answer.finish_reason(),
            )
        )
    hosted = read_answer(found.endpoint, call.response, payloads).tool_calls(hosted=True)
    return AnswerDetails(choices, hosted, as_text(next(filter(None, map(_error_in, payloads)), None)))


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
