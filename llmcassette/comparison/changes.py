"""A change, the two calls that it lies between, and how both read as text."""

import hashlib
import json
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum, auto
from functools import cached_property
from typing import Any

from llmcassette import providers
from llmcassette.base.calls import Call, Message, ToolCall
from llmcassette.base.exchange import Exchange, Request, Response
from llmcassette.base.functions import function_in
from llmcassette.base.grpc_form import shown_method
from llmcassette.base.paths import JsonPath
from llmcassette.base.streams import Stream
from llmcassette.base.text import printable
from llmcassette.comparison.differences import ABSENT, Piece, centred, shorten, word_diff
from llmcassette.providers.json_lookup import object_at
from llmcassette.redaction.secrets import is_base64

WHOLE_ANSWER: JsonPath = ("$",)

_LONGEST_GIST = 100
_LONGEST_REWORDING = 120  # enough to get the tone; it must not crowd out the other kinds


class Kind(StrEnum):
    """In the order that a reviewer should read them."""

    BEHAVIOUR = "behaviour"
    REQUEST = "request"
    DRIFT = "drift"
    ADDED = "added"
    REMOVED = "removed"
    WORDING = "wording"


class Aspect(IntEnum):
    """What part of an answer changed, the worst first."""

    STALE = auto()
    STATUS = auto()  # also a refusal, an error, a finish reason and a pass rate
    TOOL = auto()
    LABEL = auto()  # also a boolean, and prose with another meaning
    SHAPE = auto()
    NUMBER = auto()
    PROSE = auto()


@dataclass(frozen=True, slots=True)
class Change:
    kind: Kind
    subject: str  # what changed: `system prompt`, `temperature`, `get_weather(city)`
    old: Any = ABSENT
    new: Any = ABSENT
    aspect: Aspect = Aspect.STATUS
    path: JsonPath = ()  # as `varies` would name it
    is_argument: bool = False  # of a tool call
    is_output: bool = False  # the model's answer, be it text, JSON, or the arguments of a framework's output tool
    part: str = ""  # the subject without the reason or the p-value that it ends in, if it ends in one
    old_tool: str = ""  # whose recorded call is gone, or has given way to another tool's
    voids_answer: bool = False  # an error or a refusal came or went, so the answers themselves cannot be compared
    reason: str = ""  # why prose is behaviour: `amount`, `negation`
    sentences: tuple[str, str] | None = None  # the old and the new one that the reason is about

    @property
    def is_rewording(self) -> bool:
        """Prose changed, and no rule found another meaning in it."""
        return self.kind is Kind.WORDING and self.aspect is Aspect.PROSE and self.is_output


@dataclass(eq=False)
class Side:
    """One exchange of the old or the new recording."""

    number: int  # its place in the recording, from 1
    exchange: Exchange
    key: str

    @cached_property
    def call(self) -> Call | None:
        return providers.read_call(self.exchange)


@dataclass(slots=True)
class Pair:
    """The same call before and after. A call that was added or removed has only one side."""

    old: Side | None
    new: Side | None
    changes: list[Change] = field(default_factory=list)

    @property
    def latest(self) -> Side:
        side = self.new or self.old
        assert side is not None
        return side


def plain(value: Any) -> Any:
    """A JSON value, with a description in place of each binary payload."""
    if isinstance(value, dict):
        return {name: plain(child) for name, child in value.items()}
    if isinstance(value, list):
        return list(map(plain, value))
    if isinstance(value, bytes) or (isinstance(value, str) and _is_payload(value)):
        content = value if isinstance(value, bytes) else value.encode(errors="replace")
        what = "bytes" if isinstance(value, bytes) else "characters of base64"
        return f"<{len(content):,} {what}, sha256 {hashlib.sha256(content).hexdigest()[:8]}>"
    return value


def _is_payload(text: str) -> bool:
    """One very long word passes for base64 too, but has fewer different letters."""
    return is_base64(text) and (text.startswith("data:") or len(set(text[:2000])) > 26 or len(text) > 20_000)


def value_text(value: Any) -> str:
    return json.dumps(plain(value), ensure_ascii=False, default=str)


def tool_call_text(call: ToolCall) -> str:
    if not isinstance(call.arguments, dict):
        return f"{call.name}({value_text(call.arguments)})"
    return f"{call.name}({', '.join(f'{name}={value_text(call.arguments[name])}' for name in sorted(call.arguments))})"


def message_text(message: Message) -> str:
    return "\n".join(filter(None, [message["content"], *map(tool_call_text, message.get("tool_calls", []))]))


def function_call_text(request: Request) -> str:
    arguments = ", ".join(f"{name}={value_text(value)}" for name, value in object_at(request.body).items())
    return f"{function_in(request)}({arguments})"


def function_outcome(response: Response) -> tuple[str, str]:
    """How a function's call ended, in a word, and with what."""
    body = object_at(response.body)
    if "raised" in body:
        return "raised", ": ".join(map(str, filter(None, [body["raised"], body.get("message")])))
    if "returned" in body:
        return "returned", " ".join(map(str, filter(None, [body.get("type"), value_text(body["returned"])])))
    return response.ending or "ended", ""


def answer_text(side: Side) -> str:
    call, response = side.call, side.exchange.response
    if function_in(side.exchange.request):
        return shorten(" ".join(function_outcome(response)).strip(), 2000)
    said = [call.text, call.refusal, *map(tool_call_text, call.tool_calls)] if call else []
    if any(said) or response.body is None:
        return "\n".join(filter(None, said)) or response.error
    body = "".join(response.body.events) if isinstance(response.body, Stream) else response.body
    return shorten(body if isinstance(body, str) else value_text(body), 2000)


def address(side: Side) -> str:
    request = side.exchange.request
    return (side.call and side.call.model) or function_in(request) or f"{shown_method(request)} {shorten(request.url)}"


def gist(side: Side) -> str:
    """A call in one line: what was asked, and what came back."""
    request, response = side.exchange.request, side.exchange.response
    asked = message_text(side.call.messages[-1]) if side.call and side.call.messages else address(side)
    answered = answer_text(side) if side.call and response.ok else response.status
    if function_in(request):
        asked, answered = function_call_text(request), answer_text(side)
    return " -> ".join(shorten(" ".join(str(text).split()), _LONGEST_GIST) for text in (asked, answered) if text)


def pieces_of(change: Change) -> list[Piece]:
    """A change in full. Prose is compared word by word, and any other value is replaced whole."""
    if change.sentences:
        return word_diff(*change.sentences)
    old, new = plain(change.old), plain(change.new)
    texts = [value for value in (old, new) if isinstance(value, str)]
    if len(texts) == 2 and (old, new) == (change.old, change.new) and any(map(_is_prose, texts)):
        return word_diff(old, new)
    # Quotes tell "1" from 1, and are only in the way where nothing else could be meant.
    needs_quotes = not all(value is ABSENT or (isinstance(value, str) and value.strip()) for value in (old, new))
    was, now = (value_text(value) if needs_quotes else value for value in (old, new))
    pieces = []
    if old is not ABSENT:
        pieces.append(Piece("removed", was))
    if new is not ABSENT:
        pieces.append(Piece("added", now))
    return pieces


def _is_prose(text: str) -> bool:
    return len(text) > 40 or len(text.split()) > 2


def excerpt_of(change: Change, pieces: list[Piece]) -> list[Piece]:
    """The edits among a change's pieces, with a little text around each. A sentence is shown whole."""
    if change.sentences:
        return pieces
    return centred(pieces, _LONGEST_REWORDING) if change.kind is Kind.WORDING else centred(pieces)


def one_line(change: Change) -> str:
    return f"{printable(change.subject)}: {''.join(map(Piece.marked, excerpt_of(change, pieces_of(change))))}"
