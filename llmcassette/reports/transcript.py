"""Calls as a conversation, in which each shows only what it adds to the earlier ones."""

from dataclasses import dataclass
from typing import NamedTuple

from llmcassette.base.exchange import Recording
from llmcassette.base.text import count
from llmcassette.comparison.changes import Side
from llmcassette.comparison.differences import shorten
from llmcassette.comparison.requests import PROMPT_FIELDS, settings_of
from llmcassette.comparison.showing import address, answer_text, message_text, value_text
from llmcassette.matching.canonical import canonical

_LONGEST_BODY = 2000


class Turn(NamedTuple):
    role: str  # that of a message, or `settings`, `tools`, `earlier`, `request`, `answer` or `response`
    text: str


@dataclass(slots=True)
class Exchanged:
    number: int
    title: str
    turns: list[Turn]
    outcome: str


class Transcript:
    """Give it one recording's calls, in order."""

    def __init__(self) -> None:
        self._histories: set[int] = set()
        self._latest: dict[str, str] = {}

    def add(self, side: Side) -> Exchanged:
        request = side.exchange.request
        if side.call is None:
            body = request.body if isinstance(request.body, str) else value_text(request.body)
            turns = [] if request.body is None else [Turn("request", shorten(body, _LONGEST_BODY))]
            return Exchanged(side.number, address(side), [*turns, Turn("response", answer_text(side))], _outcome(side))
        turns = [*self._settings(side), *self._messages(side), Turn("answer", answer_text(side))]
        return Exchanged(side.number, address(side), turns, _outcome(side))

    def _settings(self, side: Side) -> list[Turn]:
        fields = settings_of(canonical(side.exchange.request))
        tools = fields.pop("tools") if isinstance(fields.get("tools"), dict) else {}
        hidden = PROMPT_FIELDS | {"model", "(operation)", "previous_response_id", "previous_interaction_id"}
        texts = {
            "settings": ", ".join(f"{name}={value_text(fields[name])}" for name in sorted(fields.keys() - hidden)),
            "tools": "\n".join(
                f"{name} {value_text({key: value for key, value in tool.items() if key != 'name'})}"
                for name, tool in tools.items()
            ),
        }
        turns = [Turn(role, text or "none") for role, text in texts.items() if text != self._latest.get(role, "")]
        self._latest = texts
        return turns

    def _messages(self, side: Side) -> list[Turn]:
        assert side.call is not None
        turns = [Turn(message["role"], message_text(message)) for message in side.call.messages]
        history = known = 0
        for number, turn in enumerate([*turns, Turn("assistant", answer_text(side))], 1):
            history = hash((history, turn.role, turn.text.strip()))
            if history in self._histories and number < len(turns):
                known = number
            self._histories.add(history)
        return [Turn("earlier", f"{count(known, 'message')}, as above"), *turns[known:]] if known else turns


def _outcome(side: Side) -> str:
    call, response = side.call, side.exchange.response
    parts = [f"status {response.status}" if response.status and not (call and response.ok) else "", response.ending]
    parts.append("stale: this answer was given to another request" if side.exchange.stale else "")
    if call:
        parts += [
            call.finish_reason,
            f"{call.usage.input_tokens:,} tokens in, {call.usage.output_tokens:,} out" if call.usage else "",
            f"served by {call.served_model}" if call.served_model not in (None, call.model) else "",
            call.fingerprint and f"fingerprint {call.fingerprint}",
        ]
    return ", ".join(filter(None, parts))


def conversation(recording: Recording) -> list[Exchanged]:
    transcript = Transcript()
    return [transcript.add(Side(number, exchange, "")) for number, exchange in enumerate(recording.exchanges, 1)]


def preamble(recording: Recording) -> list[str]:
    """What is stored beside the calls."""
    lines = [
        recording.stopped_early,
        recording.imported_from and f"imported from {recording.imported_from}",
        *(f"allowed alias: {name}" for name in recording.allowed_aliases),
        *(f"allowed timestamp: {value}" for value in recording.allowed_timestamps),
        *(f"masked: {mask['mask']} in {mask['path']}" for mask in recording.masks),
        *(f"varies: {path} by {leeway}" for path, leeway in recording.varies.items()),
        *(f"{name}: {rate['passed']} of {rate['n']}" for name, rate in recording.rates.items()),
        *(f"remembered {name} = {value_text(value)}" for name, value in recording.remembered.items()),
    ]
    return list(filter(None, lines))
