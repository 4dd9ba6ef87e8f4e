"""Gives a recorded response another answer.

The response is edited where it says the old answer, so that its ids, usage, reasoning and events stay, and a test that
asserts those sees no difference. That needs no knowledge of the API: the edit counts if it reads back as what was
wanted. Where the shape must change, as when a tool call gives way to text, the API's writer makes a new response.
"""

import copy
import re
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from llmcassette.base.calls import Call, ToolCall, Usage
from llmcassette.base.exchange import Body, Exchange, Response
from llmcassette.base.paths import leaves
from llmcassette.base.streams import Stream
from llmcassette.providers.events import Event, json_at
from llmcassette.providers.json_lookup import as_text, objects_at, parse_json, text_at
from llmcassette.providers.model_calls import as_model_call
from llmcassette.providers.reading import payloads_of, read_call
from llmcassette.providers.writers import Inexpressible, Reply, write_answer
from llmcassette.providers.writers.reply import line, words

# These describe the response or repeat the request, and may equal a short answer by chance.
_NOT_THE_ANSWER = frozenset({"role", "type", "object", "model", "instructions", "tools", "tool_choice", "usage"})
_REASON_FIELD = re.compile(r"(finish|stop|done|completion)_?reason|reason", re.IGNORECASE)
_WORDS_FOR_LENGTH = {
    **dict.fromkeys(("stop", "eos", "eos_token", "endoftext"), "length"),
    **dict.fromkeys(("end_turn", "stop_sequence"), "max_tokens"),
    **dict.fromkeys(("STOP", "COMPLETE"), "MAX_TOKENS"),
    "FINISH": "LENGTH",
    "REASON_STOP": "REASON_MAX_LEN",
}
_ID_HOLDERS: list[tuple[str, ...]] = [(), ("response",), ("message",)]
_ID_PREFIX = re.compile(r"^(chatcmpl-|(resp|msg|call|toolu|tooluse)_)")


class Rewriter:
    """Of one call's response. It takes the body apart once, for any number of answers."""

    def __init__(self, call: Call) -> None:
        self._call = call

    @cached_property
    def _body(self) -> "_Editor":
        return _Editor(self._call.response.body)

    def with_answer(self, wanted: Call) -> Response:
        """With the text, tool calls and finish reason of `wanted`. Raises `Inexpressible`."""
        call = self._call
        edited = replace(call.response, body=self._edited(wanted))
        read = read_call(Exchange(call.request, edited))
        if read and _said(read) == _said(wanted):
            return edited
        if call.response.ending or call.response.turn:
            raise Inexpressible("only a whole HTTP response can be written anew")
        return _written(call, wanted)

    def _edited(self, wanted: Call) -> Body:
        call, body = self._call, self._body
        if wanted.text != call.text and not body.replace_text(call.text, wanted.text):
            body.replace_values(parse_json(call.text), parse_json(wanted.text))
        for old, new in zip(call.tool_calls, wanted.tool_calls, strict=False):
            if new.name != old.name:
                body.replace_text(old.name, new.name)
            if as_text(new.arguments) != as_text(old.arguments):
                body.replace_arguments(old, new)
        if wanted.finish_reason == "length":
            body.stop_for_length()
        return body.take_result()


def functions_offered(call: Call) -> list[str]:
    """The tools that the application runs itself, and that take JSON."""
    offers = objects_at(call.request.body, "tools")
    built_in = {
        text_at(offer, "name") or text_at(offer, "type")
        for offer in offers
        if text_at(offer, "type") not in ("", "function") and "input_schema" not in offer
    }
    return [name for name in call.tools if name not in built_in]


def _said(call: Call) -> object:
    # As text, since `==` takes `true` for 1.
    return call.text, call.refusal, call.finish_reason, [(one.name, as_text(one.arguments)) for one in call.tool_calls]


def _written(call: Call, wanted: Call) -> Response:
    model_call = as_model_call(call.request)
    assert model_call
    ids = (text_at(payload, *place, "id") for payload in payloads_of(call.response.body) for place in _ID_HOLDERS)
    reply = Reply(
        request=call.request,
        call=replace(model_call, model=call.served_model or call.model),
        user_agent="",
        id=_ID_PREFIX.sub("", next(filter(None, ids), "0")),
        text=wanted.text,
        tool_calls=[replace(one, id=_ID_PREFIX.sub("", one.id or str(at))) for at, one in enumerate(wanted.tool_calls)],
        finish="length" if wanted.finish_reason == "length" else "tool_calls" if wanted.tool_calls else "stop",
        usage=call.usage or Usage(),
    )
    written = write_answer(reply)
    return replace(call.response, headers=call.response.headers | written.headers, body=written.body)


class _Slot(NamedTuple):
    """Where one value lies."""

    holder: Any
    key: str | int
    value: Any  # as recorded
    field: tuple[str, ...]  # its path without positions in lists, which all the pieces of a streamed text share
    event: int


def _slots_in(values: list[Any], event: int) -> Iterator[_Slot]:
    """Those of one field come in their order."""
    holders: deque[tuple[Any, tuple[str, ...]]] = deque([(values, ())])
    while holders:
        holder, outer = holders.popleft()
        for key, value in holder.items() if isinstance(holder, dict) else enumerate(holder):
            if value is not None and key not in _NOT_THE_ANSWER:
                field = (*outer, key) if isinstance(key, str) else outer
                yield _Slot(holder, key, value, field, event)
                if isinstance(value, dict | list):
                    holders.append((value, field))


class _Editor:
    """A body taken apart. Changes are noted, and made only for as long as it takes to give a result."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._events = list(map(Event, body.events)) if isinstance(body, Stream) else []
        # JSON under a wrong content type is stored as text.
        parsed = parse_json(body) if isinstance(body, str) else None
        self._is_json_as_text = isinstance(parsed, dict | list)
        self._whole = [] if self._events else [parsed if self._is_json_as_text else copy.deepcopy(body)]
        parts = [one.values for one in self._events] or [self._whole]
        self._slots = [slot for at, values in enumerate(parts) for slot in _slots_in(values, at)]
        self._texts: dict[tuple[str, ...], list[_Slot]] = defaultdict(list)
        for slot in self._slots:
            if isinstance(slot.value, str) and slot.value:
                self._texts[slot.field].append(slot)
        self._changes: list[tuple[_Slot, Any]] = []

    def take_result(self) -> Body:
        """The body with the changes so far, which are then forgotten."""
        changes, self._changes = self._changes, []
        earlier = [(slot.holder, slot.holder.copy()) for slot, _ in changes]
        for slot, value in changes:
            slot.holder[slot.key] = value
        result = self._spelled({slot.event for slot, _ in changes})
        for holder, content in earlier:
            holder.clear()
            (holder.update if isinstance(holder, dict) else holder.extend)(content)
        return result

    def _spelled(self, changed: set[int]) -> Body:
        if not isinstance(self._body, Stream):
            whole: Body = self._whole[0]
            return line(whole) if self._is_json_as_text else copy.deepcopy(whole)
        events = self._body.events.copy()
        for at in changed:
            events[at] = str(self._events[at])
            if '"type":"response.incomplete"' in events[at]:  # the event's name repeats its type
                events[at] = events[at].replace("response.completed", "response.incomplete", 1)
        return Stream(self._body.framing, events)

    def replace_text(self, old: str, new: str) -> bool:
        """Wherever one value, or the pieces in one field, spell all of `old`. Whether any did."""
        runs = [run for slots in self._texts.values() for run in _runs_spelling(old, slots)]
        pieces = words(new)
        for run in runs:
            for at, slot in enumerate(run):  # spread evenly, and the first is never left empty
                first, last = (-(-len(pieces) * edge // len(run)) for edge in (at, at + 1))
                self._changes.append((slot, "".join(pieces[first:last])))
        return bool(runs)

    def replace_arguments(self, old: ToolCall, new: ToolCall) -> None:
        """APIs send them as an object, or as JSON in a text."""
        spellings = {old.arguments} if isinstance(old.arguments, str) else set(self._spellings_of(old.arguments))
        is_found = False
        for spelling in sorted(spellings):
            is_found |= self.replace_text(spelling, as_text(new.arguments))
        # Anthropic opens a streamed call with an empty object, which must stay so.
        for slot in self._slots if old.arguments or not is_found else ():
            if isinstance(slot.value, dict) and slot.value == old.arguments:
                self._changes.append((slot, new.arguments))
                is_found = True
        if not is_found:
            self.replace_values(old.arguments, new.arguments)

    def _spellings_of(self, arguments: Any) -> Iterator[str]:
        for slots in self._texts.values():
            joined, edges = _joined(slots)
            for start in edges[:-1]:
                value, end = json_at(joined, start) if joined.startswith("{", start) else (None, 0)
                if end and value == arguments:
                    yield joined[start:end]

    def replace_values(self, old: Any, new: Any) -> None:
        """For an API that sends JSON in a shape of its own, one value here and one there."""
        after = dict(leaves(new, with_empty=True))
        for path, was in leaves(old):
            for slot in self._slots if after.get(path, was) != was else ():
                if type(slot.value) is type(was) and slot.value == was:
                    self._changes.append((slot, after[path]))

    def stop_for_length(self) -> None:
        for slot in self._slots:
            word = slot.value if isinstance(slot.value, str) else ""
            if word in _WORDS_FOR_LENGTH and _REASON_FIELD.fullmatch(str(slot.key)):
                self._changes.append((slot, _WORDS_FOR_LENGTH[word]))
            elif slot.key == "status" and word == "completed" and "output" in slot.holder:
                # OpenAI's Responses and Realtime give the reason beside the status, each in a field of its own.
                field = "incomplete_details" if slot.holder.get("object") == "response" else "status_details"
                self._changes += [(slot, "incomplete"), (slot._replace(key=field), {"reason": "max_output_tokens"})]
            elif text_at(slot.value, "type") == "response.completed":
                self._changes.append((slot._replace(holder=slot.value, key="type"), "response.incomplete"))


def _joined(slots: list[_Slot]) -> tuple[str, list[int]]:
    """The texts run together, and where each starts or ends."""
    return "".join(slot.value for slot in slots), [0, *accumulate(len(slot.value) for slot in slots)]


def _runs_spelling(text: str, slots: list[_Slot]) -> Iterator[list[_Slot]]:
    joined, edges = _joined(slots)
    number_at = {edge: number for number, edge in enumerate(edges)}
    for first, start in enumerate(edges):
        if text and start + len(text) in number_at and joined.startswith(text, start):
            yield slots[first : number_at[start + len(text)]]
