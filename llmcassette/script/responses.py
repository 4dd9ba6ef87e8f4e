"""What a step gives in answer to one request. It may give only what the request allows."""

import hashlib
import json
from dataclasses import replace
from typing import Any, Literal

from llmcassette.base.calls import Call, Usage
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.exchange import Response, WireRequest
from llmcassette.base.streams import Stream
from llmcassette.base.text import count, first_of, printable
from llmcassette.comparison.differences import shorten
from llmcassette.providers import ModelCall, writers
from llmcassette.providers.schemas import schema_faults
from llmcassette.recorder.plans import Playback, within_timeout
from llmcassette.script.steps import NETWORK_FAULTS, Step


def check_against(asked: Call, step: Step) -> None:
    if step.kind == "answer" and step.options.get("check", True) and (fault := _fault(asked, step)):
        step.reject(f"{printable(fault)}.\nIf the test is about a model that does this, add check=False to the step")


def _fault(asked: Call, step: Step) -> str:
    for tool in step.tool_calls:
        if tool.name not in asked.tools:
            return f"the request offers no tool {tool.name!r}. It offers {', '.join(asked.tools) or 'none'}"
        if not isinstance(tool.arguments, dict):
            if not step.is_truncated:
                return f"the arguments of {tool.name} are not a JSON object"
        elif faults := _faults(tool.arguments, asked.tools[tool.name]):
            return f"the arguments of {tool.name} do not meet the request's schema: {faults}"
    if asked.response_schema is None or step.tool_calls:
        return ""
    try:
        value = json.loads(step.text)
    except ValueError:  # which is just what a token limit does to JSON
        return "" if step.is_truncated else "the request asks for JSON, and the answer is not JSON"
    faults = _faults(value, asked.response_schema)
    return faults and f"the answer does not meet the request's schema: {faults}"


def _faults(value: Any, schema: Any) -> str:
    try:
        faults = schema_faults(value, schema, "it")
    except CassetteConfigError as error:
        return str(error).removesuffix(".")
    return "; ".join(first_of([f"{place}: {shorten(fault)}" for place, fault in faults]))


_CHARACTERS_IN_A_TOKEN = 4
_TOKENS_AROUND_A_MESSAGE = 4
_MESSAGES = {"read_timeout": "timed out", "protocol_error": "The server closed the connection."}


def response_to(asked: Call, call: ModelCall, wire: WireRequest, step: Step, seed: str) -> Response:
    """The ids in the response are made from `seed`."""
    if step.kind == "fault" and step.after is None:
        ending = NETWORK_FAULTS.get(step.fault)
        return Response(None, {}, None, ending, _MESSAGES[ending]) if ending else writers.write_error(step.fault, call)
    turn = _turn(asked, call, wire, step, seed)
    try:
        response = writers.write_answer(turn)
    except writers.Inexpressible as cause:
        step.reject(str(cause))
    check_against(asked, step)
    events = step.options.get("cut_after") if step.after is None else step.after
    if events is None:
        return response
    body = response.body
    _require_longer_stream(step, len(body.events) if isinstance(body, Stream) else None, events)
    assert isinstance(body, Stream)
    if ending := NETWORK_FAULTS.get(step.fault or "disconnect"):
        return Response(200, response.headers, Stream(body.framing, body.events[:events]), ending, _MESSAGES[ending])
    return writers.write_error_midway(step.fault, turn, events)


def _require_longer_stream(step: Step, length: int | None, events: int) -> None:
    if length is None:
        step.reject("the answer to this request is not a stream, so it cannot break off after some events")
    if length <= events:
        step.reject(f"the stream has only {count(length, 'event')}, so nothing would be cut off")


def altered(playback: Playback, wire: WireRequest, step: Step) -> Playback:
    """What the cassette gave, with the delay and the cut of a `recorded` step."""
    events = step.options.get("cut_after")
    if events is not None and playback.status is not None and playback.status < 400:
        _require_longer_stream(step, len(playback.chunks) if playback.is_stream else None, events)
        playback = replace(playback, chunks=playback.chunks[:events], stall=0, past_the_end=None)
        playback.failure, playback.message = "protocol_error", _MESSAGES["protocol_error"]
    return delayed(playback, wire, step)


def delayed(playback: Playback, wire: WireRequest, step: Step) -> Playback:
    return within_timeout(replace(playback, delay=playback.delay + step.options.get("delay", 0)), wire)


def _turn(asked: Call, call: ModelCall, wire: WireRequest, step: Step, seed: str) -> writers.Reply:
    text = step.text if step.after is None else " ".join(["word"] * (step.after + 1))  # more events than are sent
    tools = [replace(tool, id=_id(f"{seed} {number}")) for number, tool in enumerate(step.tool_calls)]
    sent = sum(_tokens(message["content"]) + _TOKENS_AROUND_A_MESSAGE for message in asked.messages)
    received = _tokens(text) + sum(_tokens(f"{tool.name}{tool.arguments}") for tool in tools)
    return writers.Reply(
        request=asked.request,
        call=call,
        user_agent=wire.headers.get("user-agent", ""),
        id=_id(seed),
        text=text,
        tool_calls=tools,
        finish=_finish(step),
        usage=Usage(sent + _tokens(str(asked.tools)), received),
    )


def _finish(step: Step) -> Literal["refusal", "length", "tool_calls", "stop"]:
    if step.kind == "refusal":
        return "refusal"
    if step.is_truncated:
        return "length"
    return "tool_calls" if step.tool_calls else "stop"


def _tokens(text: str) -> int:
    return len(text) // _CHARACTERS_IN_A_TOKEN + 1


def _id(seed: str) -> str:
    # Recordings of the calls that follow a step hold these ids, so the way they are made must never change.
    return hashlib.sha256(seed.encode()).hexdigest()[:24]
