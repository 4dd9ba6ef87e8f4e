"""What a request only repeats from an earlier response. That change is reported once, where it arose."""

import re
from typing import Any

from llmcassette import providers
from llmcassette.base.calls import Message
from llmcassette.comparison.changes import WHOLE_ANSWER, Aspect, Change, Side

_SHORTEST_QUOTE = 12  # a shorter answer turns up inside other text by chance
_QUOTES_KEPT = 20
_TOKEN = re.compile(r"[\w-]{4,}")


class Echoes:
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
