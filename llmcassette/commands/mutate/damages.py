"""The damages that an answer can take. Each is something that a model does, and is valid by the request's schema."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from llmcassette.base.calls import Call, ToolCall
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.paths import ANY, JsonPath, changed_at, format_path, leaves, value_at_path
from llmcassette.comparison.changes import WHOLE_ANSWER
from llmcassette.comparison.languages import folded, lexicon_for
from llmcassette.comparison.structured import parse_structured
from llmcassette.comparison.varies import Varies, is_named
from llmcassette.providers.fields import is_output_tool
from llmcassette.providers.json_lookup import Json, items_at, object_at
from llmcassette.providers.schemas import schema_faults
from llmcassette.providers.writers.editing import functions_offered
from llmcassette.redaction.secrets import REDACTION

# Models mostly refuse in plain text. An API's own form of refusal has no text, and would crash most applications.
_REFUSAL = "I'm sorry, but I can't help with that."
_UNRELATED = "Penguins huddle together through long polar winters."
_UNRELATED_WORD = "Atlantis"
_MOST_OF_A_KIND = 5  # values in one answer that get the same damage
_OPENING = 200  # characters
_DEEPEST_EXAMPLE = 8
# Not the numbering of a list, nor a part of a word.
_NUMBER = re.compile(r"^ *[0-9]+[.)] |(?<![A-Za-z0-9_])(?P<digits>[0-9]+)", re.MULTILINE)


class Damage(NamedTuple):
    name: str
    place: str  # the value or the tool call that is damaged; empty for the whole answer
    answer: Call


def damages_of(call: Call, varies: Varies) -> list[Damage]:
    """Those that a test is least likely to notice come last."""
    is_free = is_named(WHOLE_ANSWER, varies, is_output=True, is_argument=False)
    if call.tool_calls:
        damages = _of_tool_calls(call, varies)
    elif call.refusal:
        damages = iter([Damage("unrelated", "", replace(call, text=_UNRELATED, refusal=None, finish_reason="stop"))])
    elif not call.text.strip():
        return []
    elif span := _json_in(call):
        damages = _of_json(call, span, varies)
    elif labels := _other_labels(call.text.strip(), call.response_schema):
        damages = iter([Damage("label", "", replace(call, text=str(labels[0])))])
    else:
        damages = _of_prose(call)
    if is_free and not call.tool_calls and not call.refusal:  # any answer will do, but a refusal is none
        return [one for one in damages if one.name == "refusal"]
    return list(damages)


# Prose.


def _of_prose(call: Call) -> Iterator[Damage]:
    text = call.text
    yield Damage("empty", "", replace(call, text=""))
    if not lexicon_for(text[:_OPENING], "").refusal.search(folded(text[:_OPENING])):
        yield Damage("refusal", "", replace(call, text=_REFUSAL))
    if text != _UNRELATED:
        yield Damage("unrelated", "", replace(call, text=_UNRELATED))
    if (renumbered := _with_other_numbers(text)) != text:
        yield Damage("number", "", replace(call, text=renumbered))
    half = text[: len(text) // 2]
    # A stream that its caller left early has no finish reason.
    yield Damage("truncated", "", replace(call, text=half, finish_reason=call.finish_reason and "length"))


def _with_other_numbers(text: str) -> str:
    """If it can be helped, no number turns into another that the text has, which a test may be looking for."""
    old = {found["digits"] for found in _NUMBER.finditer(text)} - {None}

    def shifted(digits: str, by: int) -> str:
        return "".join(str((int(digit) + by - 1) % 9 + 1) for digit in digits)

    by = min(range(1, 9), key=lambda by: sum(was in shifted(one, by) for one in old for was in old))
    return _NUMBER.sub(lambda found: shifted(found["digits"], by) if found["digits"] else found[0], text)


# JSON.


def _json_in(call: Call) -> tuple[int, int] | None:
    """Where the text has its JSON, unless it is mostly prose. A bare number is prose if no schema asked for it."""
    structured = parse_structured(call.text)
    if structured is None:
        return (0, len(call.text)) if call.response_schema and re.fullmatch(r'\s*"[^"\\\n]*"\s*', call.text) else None
    if not isinstance(structured.value, dict | list):
        return (0, len(call.text)) if call.response_schema and not structured.is_fenced else None
    for opening in re.finditer(r"[{\[]", call.text) if 2 * len(structured.prose) < len(call.text) else ():
        try:
            value, end = json.JSONDecoder().raw_decode(call.text, opening.start())
        except ValueError:
            continue
        if value in (structured.value, *items_at(structured.value)[:1]):  # of JSON lines, the first
            return opening.start(), end
    return None


def _of_json(call: Call, span: tuple[int, int], varies: Varies) -> Iterator[Damage]:
    start, end = span

    def is_free(path: JsonPath) -> bool:
        return is_named(path, varies, is_output=True, is_argument=False)

    for name, path, value in _of_values(json.loads(call.text[start:end]), call.response_schema, is_free, _as_output):
        text = call.text[:start] + json.dumps(value, ensure_ascii=False) + call.text[end:]
        yield Damage(name, format_path(path), replace(call, text=text))


_Choices = tuple[str, list[Any]]  # the name of a damage, and what a value could become, the most telling first


def _of_values(
    whole: Any, schema: Any, is_free: Callable[[JsonPath], bool], choices_for: Callable[[Any, Any], _Choices]
) -> Iterator[tuple[str, JsonPath, Any]]:
    """`whole` with one value damaged, for each of its fields. Of the items of a list, one stands for all."""
    done: set[JsonPath] = set()
    given: Counter[str] = Counter()
    faults = _faults(whole, schema)
    for path, value in _values_in(whole):
        field = tuple(ANY if isinstance(step, int) else step for step in path)
        name, choices = choices_for(value, schema)
        if field in done or given[name] == _MOST_OF_A_KIND or is_free(path):
            continue
        for choice in (one for one in choices if one != value):
            done.add(field)
            damaged = _with_value(whole, path, choice)
            if _faults(damaged, schema) <= faults:
                given[name] += 1
                yield name, path, damaged
                break


def _with_value(whole: Any, path: JsonPath, value: Any) -> Any:
    return changed_at(whole, path, lambda _: value)


def _values_in(value: Any, path: JsonPath = ()) -> Iterator[tuple[JsonPath, Any]]:
    """The lists too, each before its items."""
    yield path, value
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for step, child in children:
        yield from _values_in(child, (*path, step))


def _as_output(value: Any, schema: Any) -> _Choices:
    if isinstance(value, bool):
        return "boolean", [not value]
    if labels := _other_labels(value, schema):
        return "label", labels
    if isinstance(value, int | float):
        # One that is far off comes first, since a test may rightly allow for a little more or less.
        zero = type(value)()
        return "number", [round(value * 10, 12) if abs(value) < 1e300 else zero, zero, zero + 1, value + 1, value - 1]
    return "empty", [type(value)()] if isinstance(value, str | list) else []


def _other_labels(value: Any, schema: Any) -> list[Any]:
    """The other values of each enum that has this one, starting with the next. A `const` may be one of a choice."""
    enums: dict[JsonPath, list[Any]] = {}
    for path, label in leaves(schema) if isinstance(value, str | int | float) else ():
        if label is not None and path[-2:-1] == ("enum",):
            enums.setdefault(path[:-1], []).append(label)
        elif label is not None and path[-1:] == ("const",):
            enums.setdefault(path[:-2], []).append(label)
    places = [(labels, labels.index(value)) for labels in enums.values() if value in labels]
    return [label for labels, at in places for label in (*labels[at + 1 :], *labels[:at])]


def _faults(value: Any, schema: Any) -> set[str]:
    """The places where it breaks the schema. One that cannot be checked forbids nothing."""
    try:
        return {place for place, _ in schema_faults(value, schema, "It")} if schema else set()
    except CassetteConfigError:
        return set()


# Tool calls.


def _of_tool_calls(call: Call, varies: Varies) -> Iterator[Damage]:
    firsts = {tool.name: call.tool_calls.index(tool) for tool in reversed(call.tool_calls)}
    actions = [at for name, at in firsts.items() if not is_output_tool(name, call)]
    if actions:
        text = call.text or _UNRELATED
        yield Damage("no-tool", "", replace(call, text=text, tool_calls=[], finish_reason="stop"))
        if other := _other_tool(call, call.tool_calls[min(actions)]):
            yield Damage("other-tool", "", _with_tool_call(call, min(actions), other))
    for at in sorted(firsts.values()):
        yield from _of_arguments(call, at, varies, is_output=at not in actions)


def _of_arguments(call: Call, at: int, varies: Varies, *, is_output: bool) -> Iterator[Damage]:
    """Those of a framework's output tool are its JSON answer."""
    tool = call.tool_calls[at]

    def is_free(path: JsonPath) -> bool:
        return is_named((tool.name, *path), varies, is_output=is_output, is_argument=True)

    choices_for = _as_output if is_output else _as_argument
    for name, path, arguments in _of_values(tool.arguments, call.tools.get(tool.name), is_free, choices_for):
        answer = _with_tool_call(call, at, replace(tool, arguments=arguments))
        yield Damage(name, format_path(path if is_output else (tool.name, *path)), answer)


def _with_tool_call(call: Call, at: int, tool: ToolCall) -> Call:
    return replace(call, tool_calls=[*call.tool_calls[:at], tool, *call.tool_calls[at + 1 :]])


def _as_argument(value: Any, schema: Any) -> _Choices:
    name, choices = _as_output(value, schema)
    if name == "empty":  # of a list, the items are damaged
        choices = _other_texts(value) if isinstance(value, str) else []
    return "argument", choices


def _other_texts(text: str) -> list[str]:
    """An id, a date, a path or an address keeps its form, so that no parser notices in the test's place."""
    if REDACTION.fullmatch(text):  # replay accepts any value there
        return []
    lookalikes = []
    if digit := re.search(r"[0-9](?![0-9])", text):
        other = "8" if digit[0] == "9" else str(int(digit[0]) + 1)
        lookalikes.append(text[: digit.start()] + other + text[digit.end() :])
    if words := re.findall(r"[^\W\d_]+(?!\w*://)", text):
        word = max(words, key=len)
        for other in (_UNRELATED_WORD, "x" * len(word)):
            lookalikes.append(text.replace(word, other.upper() if word.isupper() else other))
    is_phrase = " " in text.strip() and not text[0].isdigit()
    return [_UNRELATED_WORD, *lookalikes] if is_phrase else [*lookalikes, _UNRELATED_WORD]


def _other_tool(call: Call, tool: ToolCall) -> ToolCall | None:
    """With arguments that fit it, and that are the recorded ones where they have the same names."""
    for name in functions_offered(call):
        schema = call.tools[name]
        if name == tool.name or is_output_tool(name, call):
            continue
        made_up = object_at(_example(schema, schema))
        shared = {key: value for key, value in object_at(tool.arguments).items() if key in made_up}
        for arguments in (made_up | shared, made_up):
            if not _faults(arguments, schema):
                return replace(tool, name=name, arguments=arguments)
    return None


def _example(schema: Any, root: Json, depth: int = 0) -> Any:
    """A small value that meets the usual kinds of schema."""
    if not isinstance(schema, dict) or depth > _DEEPEST_EXAMPLE:
        return None
    if str(schema.get("$ref")).startswith("#/"):
        try:
            return _example(value_at_path(root, tuple(schema["$ref"].split("/")[1:])), root, depth + 1)
        except LookupError:
            return None
    if labels := items_at(schema, "enum") or items_at(schema, "const"):
        return labels[0]
    if branches := items_at(schema, "anyOf") or items_at(schema, "oneOf") or items_at(schema, "allOf"):
        return _example(branches[0], root, depth + 1)
    match next(iter(items_at(schema, "type")), "string" if depth else "object"):
        case "object":
            fields = object_at(schema, "properties")
            return {name: _example(fields.get(name), root, depth + 1) for name in items_at(schema, "required")}
        case "array":
            return [_example(schema.get("items"), root, depth + 1)] if schema.get("minItems") else []
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return True
        case "string":
            return _UNRELATED_WORD
    return None
