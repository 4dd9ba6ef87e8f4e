"""The five steps. A step is only a description, so tests may share one."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NoReturn, TypedDict, Unpack, get_args

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from llmcassette.base.calls import Call, ToolCall
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.exchange import Ending
from llmcassette.base.text import printable
from llmcassette.comparison.differences import shorten
from llmcassette.providers.answer import tool_call

Fault = Literal["rate_limit", "overloaded", "server_error", "context_length", "auth", "timeout", "disconnect"]
NETWORK_FAULTS: dict[str, Ending] = {"timeout": "read_timeout", "disconnect": "protocol_error"}
_LONGEST_VALUE = 60  # in a step's name


class StepOptions(TypedDict, total=False):
    times: int
    when: str | Callable[[Call], object] | None
    delay: float
    cut_after: int | None
    check: bool


def _is_count(value: Any) -> bool:
    return type(value) is int and value >= 0


# For each option: whether a value is valid, and what would be.
_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "times": (_is_count, "a whole number that is not negative"),
    "when": (
        lambda value: value is None or isinstance(value, str) or callable(value),
        "text or a function of the call",
    ),
    "delay": (lambda value: type(value) in (int, float) and 0 <= value < math.inf, "a number of seconds from 0 up"),
    "cut_after": (lambda value: value is None or _is_count(value), "a number of events that is not negative"),
    "check": (lambda value: type(value) is bool, "True or False"),
}


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Step:
    """Made by `say`, `call_tool`, `refuse`, `fail` or `recorded`."""

    kind: Literal["answer", "refusal", "fault", "recorded"]
    name: str  # as the test wrote it
    options: StepOptions = field(default_factory=StepOptions)
    text: str = ""
    tool_calls: tuple[ToolCall, ...] = ()
    is_truncated: bool = False
    fault: str = ""
    after: int | None = None

    def __post_init__(self) -> None:
        for option, value in self.options.items():
            if option not in _RULES:
                self.reject(f"there is no option {option!r}. Every step takes {', '.join(_RULES)}")
            is_valid, wanted = _RULES[option]
            if not is_valid(value):
                self.reject(f"{option} takes {wanted}, not {_shown(value)}")

    def __repr__(self) -> str:
        return self.name

    def __add__(self, other: "Step") -> "Step":
        """One turn that has the text and the tool calls of both. An option of either holds for the whole turn."""
        __tracebackhide__ = True
        both = replace(self, name=f"{self} + {other!r}")
        if not isinstance(other, Step) or not self.kind == other.kind == "answer":
            both.reject("only say(...) and call_tool(...) add up to one turn. List other steps one after another")
        for option, value in self.options.items():
            if other.options.get(option, value) != value:
                both.reject(f"{option} holds for the whole turn, so it cannot have two values")
        return replace(
            both,
            options=self.options | other.options,
            text=self.text + other.text,
            tool_calls=self.tool_calls + other.tool_calls,
            is_truncated=self.is_truncated or other.is_truncated,
        )

    def reject(self, cause: str) -> NoReturn:
        __tracebackhide__ = True
        raise CassetteConfigError(f"Script step {self}: {cause}.") from None


def say(
    answer: str | dict[str, Any] | list[Any] | BaseModel,
    finish: Literal["stop", "length"] = "stop",
    **options: Unpack[StepOptions],
) -> Step:
    """Answer with text. A dict, a list or a pydantic model becomes JSON. `finish="length"` is a token-limit stop."""
    __tracebackhide__ = True
    step = Step("answer", _name("say", answer, **({} if finish == "stop" else {"finish": finish}), **options), options)
    if finish not in ("stop", "length"):
        step.reject('finish takes "stop" or "length"')
    if not isinstance(answer, str | dict | list | BaseModel):
        step.reject("the answer is text, a dict, a list or a pydantic model")
    return replace(step, text=_as_text(answer, step), is_truncated=finish == "length")


def call_tool(
    name: str, arguments: dict[str, Any] | BaseModel | str | None = None, **options: Unpack[StepOptions]
) -> Step:
    """Answer with a call to the tool `name`. Text as `arguments` stands for what the model wrote, JSON or not."""
    __tracebackhide__ = True
    step = Step("answer", _name("call_tool", name, *([] if arguments is None else [arguments]), **options), options)
    if not isinstance(name, str) or not name:
        step.reject("the first argument is the tool's name, as text")
    if not isinstance(arguments, dict | BaseModel | str | None):
        step.reject("the arguments are a dict, a pydantic model or text")
    call = tool_call(name, _as_text(arguments or {}, step))
    # Reading takes empty text for no arguments, but here it is what the test wants the model to send.
    return replace(step, tool_calls=(replace(call, arguments="") if arguments == "" else call,))


def refuse(reason: str = "I can't help with that.", **options: Unpack[StepOptions]) -> Step:
    """Answer with the API's own form of refusal."""
    __tracebackhide__ = True
    step = Step("refusal", _name("refuse", reason, **options), options, text=reason)
    if not isinstance(reason, str) or not reason:
        step.reject("the reason is text that is not empty")
    return step


def fail(kind: Fault, *, after: int | None = None, **options: Unpack[StepOptions]) -> Step:
    """Fail as the provider or the network would. With `after`, a stream first gives that many events."""
    __tracebackhide__ = True
    step = Step("fault", _name("fail", kind, **({} if after is None else {"after": after}), **options), options)
    if kind not in get_args(Fault):
        step.reject(f"{_shown(kind)} is no kind of failure. The kinds are {', '.join(get_args(Fault))}")
    if after is not None and not _is_count(after):
        step.reject(f"after takes a number of events that is not negative, not {_shown(after)}")
    if after is not None and kind == "auth":
        step.reject("a key is checked before a stream starts, so this cannot come after any events")
    cut_after = options.get("cut_after")
    if cut_after is not None and (after is None or cut_after <= after):  # the connection drops before the failure comes
        return replace(step, fault="disconnect", after=cut_after)
    return replace(step, fault=kind, after=after)


def recorded(**options: Unpack[StepOptions]) -> Step:
    """Leave the call to the cassette, so that a later step can meet a later call."""
    __tracebackhide__ = True
    return Step("recorded", _name("recorded", **options), options)


def _as_text(value: Any, step: Step) -> str:
    __tracebackhide__ = True
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, allow_nan=False, default=to_jsonable_python)
    except (TypeError, ValueError) as error:
        step.reject(f"this cannot be written as JSON ({printable(str(error))})")


def _name(function: str, /, *values: Any, **options: Any) -> str:
    arguments = [*map(_shown, values), *(f"{name}={_shown(value)}" for name, value in options.items())]
    return f"{function}({', '.join(arguments)})"


def _shown(value: Any) -> str:
    return printable(shorten(getattr(value, "__name__", None) or repr(value), _LONGEST_VALUE))
