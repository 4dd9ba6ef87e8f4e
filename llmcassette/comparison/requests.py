"""What was edited in a request: its prompt, tools, parameters or model."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from llmcassette import providers
from llmcassette.base.calls import Call, Message
from llmcassette.base.functions import function_in
from llmcassette.base.paths import JsonPath, format_path, leaves
from llmcassette.comparison.changes import WHOLE_ANSWER, Aspect, Change, Kind, Side, message_text
from llmcassette.comparison.differences import ABSENT, Difference, align, differences, fields_of, reordered_schemas
from llmcassette.matching.canonical import Canonical, canonical
from llmcassette.matching.masks import Masker
from llmcassette.providers.fields import (
    MEDIA_FIELDS,
    PROMPT_FIELDS,
    TOOLS_FIELD,
    is_thought,
    quotes_an_id,
    tools_by_name,
)
from llmcassette.redaction.secrets import is_base64

_SUBJECTS = {"system": "system prompt", "tool": "tool result"}
_SHORTEST_QUOTE = 12  # a shorter answer turns up inside other text by chance
_QUOTES_KEPT = 20
_TOKEN = re.compile(r"[\w-]{4,}")


class Echoes:
    """What a request only repeats from an earlier response. That change is reported once, where it arose."""

    def __init__(self) -> None:
        self._answers: set[str] = set()
        self._quotes: list[tuple[str, str]] = []
        self._ids: set[str] = set()

    def learn(self, old: Side, new: Side) -> None:
        for side in (old, new):
            self._ids.update((_TOKEN.findall(issued) or [issued])[-1] for issued in providers.issued_ids(side.exchange))
            if side.call:
                self._answers.add(_identity(side.call.text, side.call.tool_calls))
        if old.call and new.call and old.call.text != new.call.text:
            self._quotes = [*self._quotes[-_QUOTES_KEPT:], (old.call.text.strip(), new.call.text.strip())]

    def learn_values(self, changes: list[Change]) -> None:
        """A tool's result or the next prompt may quote one field of an answer."""
        values = [
            (str(change.old), str(change.new))
            for change in changes
            if change.path not in ((), WHOLE_ANSWER)
            and (change.reason or change.aspect in (Aspect.NUMBER, Aspect.PROSE))
        ]
        self._quotes += values[:_QUOTES_KEPT]

    def is_answer(self, message: Message) -> bool:
        said = _identity(message["content"], message.get("tool_calls", []))
        return message["role"] == "assistant" and said in self._answers

    def updated(self, old: str, new: str) -> str:
        """`old` as it would read had it quoted the new answers."""
        for was, now in self._quotes:
            if (old.strip(), new.strip()) == (was, now) or (was and old.replace(was, now) == new):
                return new
            if len(was) >= _SHORTEST_QUOTE and now in new and was not in new:
                old = old.replace(was, now)
        return old

    def explain(self, old: Any, new: Any) -> bool:
        """Whether two values differ only in the ids and answers that they quote."""
        if not isinstance(old, str) or not isinstance(new, str):
            return False
        return self._without_ids(self.updated(old, new)) == self._without_ids(new)

    def _without_ids(self, text: str) -> str:
        return _TOKEN.sub(lambda token: "" if token[0] in self._ids else token[0], text) if self._ids else text


def _identity(text: str, tool_calls: list[Any]) -> str:
    return repr((text.strip(), [(call.name, call.arguments) for call in tool_calls]))


def request_changes(old: Side, new: Side, echoes: Echoes, masker: Masker) -> Iterator[Change]:
    forms = [canonical(side.exchange.request) for side in (old, new)]
    if masker:
        forms = [masker.apply(form) for form in forms]
    was, now = map(settings_of, forms)
    calls = [_read(side, form) if masker else side.call for side, form in zip((old, new), forms, strict=True)]
    if calls[0] and calls[1]:
        prompts = [{name: fields.pop(name) for name in sorted(PROMPT_FIELDS & fields.keys())} for fields in (was, now)]
        yield from _message_changes(calls[0].messages, calls[1].messages, echoes)
        if was.get("(operation)") == now.get("(operation)"):
            reads_the_same = list(map(_said, calls[0].messages)) == list(map(_said, calls[1].messages))
            found = differences(prompts[0], prompts[1])
            yield from _changes((one for one in found if _is_unread(one, reads_the_same=reads_the_same)), echoes)
        if calls[0].tools != calls[1].tools and TOOLS_FIELD not in was and TOOLS_FIELD not in now:
            was[TOOLS_FIELD], now[TOOLS_FIELD] = calls[0].tools, calls[1].tools
    tools = [list(fields[TOOLS_FIELD]) if isinstance(fields.get(TOOLS_FIELD), dict) else [] for fields in (was, now)]
    if tools[0] != tools[1] and sorted(tools[0]) == sorted(tools[1]):
        yield Change(Kind.REQUEST, "order of tools", tools[0], tools[1])
    function = function_in(new.exchange.request)
    for change in _changes(differences(was, now), echoes):
        yield replace(change, subject=f"{function}({change.subject})") if function else change
    yield from _changes(reordered_schemas(*forms), echoes)


def settings_of(form: Canonical) -> dict[str, Any]:
    """A request's fields, with its tools by name."""
    fields = fields_of(form)
    if (tools := tools_by_name(fields.get(TOOLS_FIELD))) is not None:
        fields[TOOLS_FIELD] = tools
    return fields


def _read(side: Side, form: Canonical) -> Call | None:
    """The call as the key sees it, without what is ignored or masked."""
    request = side.exchange.request
    unanswered = replace(side.exchange.response, body=None)
    masked = replace(side.exchange, request=replace(request, body=form.body), response=unanswered)
    return side.call and (providers.read_call(masked) or side.call)


def _said(message: Message) -> tuple[str, str]:
    return message["role"], message_text(message)


def _message_changes(old: list[Message], new: list[Message], echoes: Echoes) -> Iterator[Change]:
    lengths = len(old), len(new)
    old, new = ([message for message in side if not echoes.is_answer(message)] for side in (old, new))
    if len(old) == len(new) and lengths[0] != lengths[1]:
        yield Change(Kind.REQUEST, "earlier answers in the prompt", lengths[0] - len(old), lengths[1] - len(new))
    for was, now in align(old, new, _said, lambda message: message["role"]):
        message = now or was
        assert message is not None
        subject = _SUBJECTS.get(message["role"], f"{message['role']} message")
        before, after = (message_text(one) if one else ABSENT for one in (was, now))
        if before != after and not echoes.explain(before, after):
            if isinstance(before, str) and isinstance(after, str):
                before = echoes.updated(before, after)
            yield Change(Kind.REQUEST, subject, before, after)


def _is_unread(difference: Difference, *, reads_the_same: bool) -> bool:
    """Whether this part of the prompt is something that comparing the messages' text does not show."""
    old, new, path = difference.old, difference.new, difference.path
    if is_thought(path) or any(is_thought(_type_of(value)) for value in (old, new)):
        return False
    is_replaced = old is not ABSENT and new is not ABSENT
    is_media = path[-1] in MEDIA_FIELDS or any(
        isinstance(leaf, bytes) or (isinstance(leaf, str) and is_base64(leaf)) for _, leaf in leaves(new)
    )
    return reads_the_same or (is_replaced and is_media)


def _type_of(value: Any) -> JsonPath:
    return (str(value.get("type")),) if isinstance(value, dict) else ()


def _changes(found: Iterator[Difference], echoes: Echoes) -> Iterator[Change]:
    for one in found:
        is_noise = quotes_an_id(one.path) and isinstance(one.old, str) and isinstance(one.new, str)
        if not is_noise and not echoes.explain(one.old, one.new):
            subject = format_path(one.path) + (" (reordered)" if one.reordered else "")
            yield Change(Kind.REQUEST, subject, one.old, one.new)
