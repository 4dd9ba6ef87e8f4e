"""A change, and the two calls that it lies between."""

from dataclasses import dataclass, field
from enum import IntEnum, StrEnum, auto
from functools import cached_property
from typing import Any

from llmcassette import providers
from llmcassette.base.calls import Call
from llmcassette.base.exchange import Exchange
from llmcassette.base.paths import JsonPath
from llmcassette.comparison.differences import ABSENT

WHOLE_ANSWER: JsonPath = ("$",)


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
