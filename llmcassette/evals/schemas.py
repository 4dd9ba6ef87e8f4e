"""Structured output and tool arguments, against the schemas that the request itself sent."""

import json
from typing import Any, NoReturn, TypeVar, overload

from llmcassette import providers
from llmcassette.base.calls import Call, ToolCall
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.paths import format_path
from llmcassette.base.text import count, printable
from llmcassette.comparison.differences import shorten
from llmcassette.evals.arguments import whole_number
from llmcassette.evals.evidence import Found, describe_answer, failure, first_few, require_answer
from llmcassette.providers.schemas import schema_faults

_Model = TypeVar("_Model")


@overload
def assert_structured(call: Call, model: type[_Model]) -> _Model: ...
@overload
def assert_structured(call: Call, model: None = None) -> Any: ...
def assert_structured(call: Call, model: Any = None) -> Any:
    """The answer is JSON that meets `model`, or else the request's own response schema. Returns the value.

    `model` is a pydantic model or any type that pydantic validates. An answer that is a single tool call and no
    text, as some frameworks ask for, is judged by its arguments and that tool's schema.
    """
    __tracebackhide__ = True
    require_answer(call)
    text, schema = call.text, call.response_schema
    if not text.strip() and len(call.tool_calls) == 1 and schema is None:
        tool = call.tool_calls[0]
        text = tool.arguments if isinstance(tool.arguments, str) else json.dumps(tool.arguments)
        schema = _schema_of(tool, call) if model is None else None
    try:
        value = json.loads(text, parse_constant=_not_json)
    except (ValueError, RecursionError) as error:
        raise failure("The answer is not JSON.", str(error), *describe_answer(call)) from None
    if model is not None:
        return _as_model(text, model, call)
    if faults := _faults(value, schema or {}, "The request's response schema"):
        raise failure("The answer does not meet the request's schema.", *faults, *describe_answer(call))
    return value


def _not_json(constant: str) -> NoReturn:
    raise ValueError(f"JSON has no {constant}")


def _as_model(text: str, model: Any, call: Call) -> Any:
    __tracebackhide__ = True
    import pydantic  # slow to import, and needed only here

    misuse = f"model is a pydantic model class or another type that pydantic validates, not {shorten(repr(model))}."
    if isinstance(model, dict | str | pydantic.BaseModel):
        raise CassetteConfigError(misuse)
    try:
        return pydantic.TypeAdapter(model).validate_json(text)
    except pydantic.PydanticSchemaGenerationError:
        raise CassetteConfigError(misuse) from None
    except pydantic.ValidationError as error:
        faults = [f"{format_path(fault['loc']) or 'the value'}: {fault['msg']}" for fault in error.errors()]
        raise failure(f"The answer is not a valid {error.title}.", *first_few(faults), *describe_answer(call)) from None


def assert_tool_called(call: Call, name: str, times: int | None = None) -> list[ToolCall]:
    """The model called `name`, with arguments that meet the request's schema for it. Returns those tool calls.

    `times` is the exact number of calls, and may be 0; by default, any number from one up.
    """
    __tracebackhide__ = True
    require_answer(call)
    if not isinstance(name, str):
        raise CassetteConfigError(f"name is the tool's name as a string, not {name!r}.")
    times = None if times is None else whole_number("times", times, 0)
    own = [tool for tool in call.tool_calls if tool.name == name]
    made = own + [tool for tool in providers.read_details(call).hosted_calls if tool.name == name]
    if times == 0 and not made and name not in call.tools:
        raise CassetteConfigError(
            f"The request declares no tool named {name!r}, so times=0 would always pass ({printable(_offered(call))}). "
            f"To check that it is not offered: assert {name!r} not in call.tools"
        )
    evidence = [*describe_answer(call), _offered(call)]
    if times is not None and len(made) != times:
        raise failure(f"{name} was called {count(len(made), 'time')}, not {times}.", *evidence)
    if times is None and not made:
        raise failure(f"{name} was not called.", *evidence)
    for tool in own:  # the request has no schema for a tool that the provider runs
        schema = _schema_of(tool, call)
        # Only a tool without a schema may take free text.
        if schema and not isinstance(tool.arguments, dict):
            raise failure(f"The arguments of {name} are not a JSON object.", *describe_answer(call))
        if faults := _faults(tool.arguments, schema, f"The request's schema for {printable(name)}"):
            raise failure(f"The arguments of {name} do not meet its schema.", *faults, *describe_answer(call))
    return Found(made)


def _schema_of(tool: ToolCall, call: Call) -> Any:
    __tracebackhide__ = True
    if tool.name not in call.tools:
        claim = f"{tool.name} was called, but the request offers no such tool."
        raise failure(claim, *describe_answer(call), _offered(call))
    return call.tools[tool.name]


def _offered(call: Call) -> str:
    return f"tools offered: {', '.join(call.tools) or 'none'}"


def _faults(value: Any, schema: Any, whose: str) -> list[str]:
    return first_few([f"{place}: {shorten(fault)}" for place, fault in schema_faults(value, schema, whose)])
