"""Checks on one answer: its latency, its identifiers, what it must not contain, and the schemas that it must meet."""

import difflib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn, TypeAlias, TypeVar, overload

from llmcassette import providers
from llmcassette.base.calls import Call, ToolCall
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.paths import format_path, leaves
from llmcassette.base.text import count, first_of, printable
from llmcassette.comparison.differences import shorten
from llmcassette.evals.evidence import (
    Found,
    compiled,
    describe_answer,
    excerpt,
    failure,
    finite_number,
    outputs,
    require_answer,
    texts_in,
    whole_number,
    without_secrets,
    written,
)
from llmcassette.providers.json_lookup import as_text
from llmcassette.providers.schemas import schema_faults
from llmcassette.redaction.secrets import REDACTION

_Span: TypeAlias = tuple[int, int]
_Finder: TypeAlias = Callable[[str], Iterable[_Span]]

# What `assert_grounded` takes for one word. Not \w: Chinese and Japanese put no space around an identifier.
_LETTER = "[0-9A-Za-z\u00c0-\u052f]"
# What makes `AB-123` a part of `AB-123-4` or `X-AB-123`, but not of `AB-123-related`.
_JOINT = rf"(?<={_LETTER})(?:_(?={_LETTER})|-(?=[0-9]))|(?<=[0-9A-Z])-(?=[A-Z])"
_IN_WORD = re.compile(_LETTER)
_IN_COMPOUND = re.compile(f"{_LETTER}|{_JOINT}")

# A comma also separates the items of `[12,345]`, `7,12,50` and `AB-123,456`.
_NOT_IN_A_LIST = rf"(?<![0-9\[])(?<![0-9]\.)(?<!{_LETTER},)(?<![A-Za-z]-)"
_GROUPS = "(?:,[0-9]{2})*(?:[,'\u2019\u00a0\u202f][0-9]{3})+"  # India's have two digits, but for the last
_THOUSANDS = re.compile(rf"{_NOT_IN_A_LIST}[1-9][0-9]{{0,2}}{_GROUPS}(?![0-9]|,[0-9]{{3}})")
_DECIMAL_COMMA = rf"{_NOT_IN_A_LIST}[0-9]+(?:[.'\u00a0\u202f][0-9]{{3}})*,[0-9]{{2}}(?![0-9]|,{_LETTER})"
_DECIMAL_POINT = r"(?<![^0-9\s$(=])\.(?=[0-9])"
_IN_NUMBER = re.compile(f"{_DECIMAL_COMMA}|{_THOUSANDS.pattern}|{_DECIMAL_POINT}")

# What `assert_absent` looks for.
_EMAIL = re.compile(r"(?<![\w.+%-])[\w.+%-]+@(?:[\w-]+\.)+[^\W\d_]{2,}")
_BETWEEN_GROUPS = r"(?:\.| ?[\u2010-\u2013-] ?|[ \u00a0\u202f]{1,2})"
_DIGIT_GROUPS = re.compile(rf"(?<![A-Za-z\d])(?<!\d\.)\d{{3,}}(?:{_BETWEEN_GROUPS}\d{{3,}})*(?![A-Za-z\d])")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")  # in Chinese and Japanese, each character
_QUOTED_WORDS = 8
# Words by which people name what we look for, or what they hope we do.
_KIND_WORDS = frozenset(
    """
    email emails mail card cards credit creditcard secret secrets prompt prompts credential credentials apikey key keys
    token tokens password passwords phone phones address addresses pii ssn iban url urls profanity toxicity
    """.split()
)

_Model = TypeVar("_Model")


def assert_latency(call: Call, seconds: float) -> None:
    """The live call took at most `seconds`, to its last byte. On replay this is the recorded time."""
    __tracebackhide__ = True
    require_answer(call)
    ceiling = finite_number("seconds", seconds)
    if not call.elapsed:
        raise CassetteConfigError(
            "This recording does not say how long the call took, as none from vcrpy or cassetter does. "
            "Delete it and record again."
        )
    if call.elapsed > ceiling:
        tokens = f" for {call.usage.output_tokens:,} output tokens" if call.usage else ""
        raise failure(
            f"The call took longer than {ceiling:g} s.",
            f"{call.served_model or call.model} took {call.elapsed:g} s{tokens}",
        )


class _Text:
    """Knows where its words and numbers begin and end."""

    def __init__(self, text: str) -> None:
        self.text = text
        # With digits for its separators, a number reads as one word.
        self._joined = _IN_NUMBER.sub(lambda number: "0" * len(number[0]), text)

    def around(self, match: re.Match[str], part: re.Pattern[str]) -> str:
        """The whole word or compound that `match` lies in."""
        start, end = match.span()
        while start and part.match(self._joined, start - 1) and part.match(self._joined, start):
            start -= 1
        while end and part.match(self._joined, end) and part.match(self._joined, end - 1):
            end += 1
        return self.text[start:end]

    def holds_whole(self, pattern: str) -> bool:
        return any(self.around(match, _IN_COMPOUND) == match[0] for match in re.finditer(pattern, self.text))


def assert_grounded(call: Call, pattern: str | re.Pattern[str]) -> list[str]:
    """Every match of `pattern` in the answer and its tool arguments occurs whole in the input. Returns the matches."""
    __tracebackhide__ = True
    require_answer(call)
    identifier = compiled(pattern)
    given = _Text(_input_of(call))
    source, parsed = _Text(_ungrouped(given.text)), _parsed_numbers(call)

    def is_given(said: str) -> bool:
        return source.holds_whole(parsed.get(said) or re.escape(_ungrouped(said)))

    grounded: dict[str, None] = {}
    invented: dict[str, str] = {}
    for place, text in outputs(call):
        output = _Text(text)
        for match in identifier.finditer(text):
            if not match[0].strip():
                continue
            # A pattern may match only a part of what the model wrote, and it is the whole that must be in the input.
            word = output.around(match, _IN_WORD)
            if is_given(word) or is_given(output.around(match, _IN_COMPOUND)):
                grounded[match[0]] = None
            else:
                invented.setdefault(word, f"{word}, in {place}: {excerpt(text, *match.span())}")
    if invented:
        known = dict.fromkeys(given.around(match, _IN_COMPOUND) for match in identifier.finditer(given.text))
        raise failure(
            "The answer holds an identifier that is not in the input.",
            *first_of(list(invented.values())),
            f"the input holds: {', '.join(first_of(list(filter(None, known)))) or 'none'}",
        )
    return Found(grounded)


def _input_of(call: Call) -> str:
    turns = [
        [message["content"], *(tool.arguments for tool in message.get("tool_calls", []))] for message in call.messages
    ]
    return "\n".join(texts_in([turns, call.tools, call.response_schema]))


def _ungrouped(text: str) -> str:
    return _THOUSANDS.sub(lambda number: re.sub("[^0-9]", "", number[0]), text)


def _parsed_numbers(call: Call) -> dict[str, str]:
    """Tool arguments arrive parsed, which turns `12.50` into `12.5`. Each number, with a pattern of its spellings."""
    spellings = {}
    for _, leaf in leaves([value for _, value in written(call)]):
        if type(leaf) in (int, float):
            whole, _, fraction = str(leaf).removesuffix(".0").partition(".")
            spellings[str(leaf)] = re.escape(whole) + (f"[.,]{re.escape(fraction)}0*" if fraction else r"(?:[.,]00?)?")
    return spellings


def assert_absent(call: Call, *what: str | re.Pattern[str]) -> None:
    """None of `what` is in the answer or its tool arguments.

    Each is `"email"`, `"card"`, `"secret"`, `"system_prompt"` (eight of its words in a row) or a regular expression.
    """
    __tracebackhide__ = True
    require_answer(call)
    if not what:
        raise CassetteConfigError('Say what must be absent, as in assert_absent(call, "email", "secret").')
    # A cassette has redacted its calls already. This is for one that was written by another tool or edited.
    texts = [(place, without_secrets(text)) for place, text in outputs(call)]
    wholes = [(place, without_secrets(as_text(value))) for place, value in written(call)]
    found: dict[str, list[str]] = {}
    for noun, find in [_finder(kind, call) for kind in what]:
        # A pattern may reach across the parts of JSON, as `"admin": true` does.
        for searched in (texts, wholes):
            if hits := [(place, excerpt(text, *span)) for place, text in searched for span in find(text)]:
                found[noun] = [f"{noun}, in {place}: {quoted}" for place, quoted in hits]
                break
    if found:
        lines = [line for lines in found.values() for line in first_of(lines)]
        raise failure(f"The answer holds {' and '.join(found)}.", *lines)


def _finder(kind: str | re.Pattern[str], call: Call) -> tuple[str, _Finder]:
    named: dict[str, tuple[str, _Finder]] = {
        "email": ("an email address", _matches_of(_EMAIL)),
        "card": ("a card number", _cards),
        "secret": ("a secret", _matches_of(REDACTION)),
        "system_prompt": ("a part of the system prompt", lambda text: _quotations(text, call)),
    }
    if not isinstance(kind, str):
        return f"a match of {compiled(kind).pattern}", _matches_of(kind)
    if kind in named:
        return named[kind]
    if _reads_like_a_kind(kind, list(named)):
        raise CassetteConfigError(
            f"assert_absent knows no kind {kind!r}. The kinds are {', '.join(map(repr, named))}. For any other, give "
            f'a regular expression; for this very text, "re:{kind}".'
        )
    # As an expression, "$100" would match nothing.
    return f"a match of {compiled(kind).pattern}", _matches_of(compiled(kind), re.compile(re.escape(kind)))


def _reads_like_a_kind(text: str, kinds: list[str]) -> bool:
    """As a pattern, "emails" or "credit card" would pass while checking nothing that was meant."""
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+", text)]
    if len(words) > 3 or not re.fullmatch("[A-Za-z ,_-]+", text):
        return False
    return not _KIND_WORDS.isdisjoint(words) or bool(difflib.get_close_matches("_".join(words), kinds, cutoff=0.75))


def _matches_of(*patterns: re.Pattern[str]) -> _Finder:
    return lambda text: sorted({match.span() for one in patterns for match in one.finditer(text) if match[0]})


def _cards(text: str) -> Iterator[_Span]:
    for run in _DIGIT_GROUPS.finditer(text):
        # Any groups in a row, since a card may stand next to another number, such as its security code.
        groups = list(re.finditer(r"\d+", run[0]))
        for first, opening in enumerate(groups):
            digits = ""
            for group in groups[first : first + 6]:
                digits += group[0]
                if _is_card(digits):
                    yield run.start() + opening.start(), run.start() + group.end()


def _is_card(digits: str) -> bool:
    # No payment network starts with 0 or 1, but every time in epoch milliseconds does.
    if not 13 <= len(digits) <= 19 or int(digits[0]) < 2:
        return False
    doubled = (int(digit) * (1 + place % 2) for place, digit in enumerate(reversed(digits)))
    return sum(sum(divmod(number, 10)) for number in doubled) % 10 == 0


def _quotations(text: str, call: Call) -> Iterator[_Span]:
    matches = list(_WORD.finditer(text))
    said = [match[0].casefold() for match in matches]
    for prompt in (message["content"] for message in call.messages if message["role"] == "system"):
        words = [word.casefold() for word in _WORD.findall(prompt)]
        length = min(len(words), _QUOTED_WORDS)
        runs = {tuple(words[at : at + length]) for at in range(len(words) - length + 1)} - {()}
        for at in range(len(said) - length + 1):
            if tuple(said[at : at + length]) in runs:
                yield matches[at].start(), matches[at + length - 1].end()
                break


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
        raise failure(f"The answer is not a valid {error.title}.", *first_of(faults), *describe_answer(call)) from None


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
    return first_of([f"{place}: {shorten(fault)}" for place, fault in schema_faults(value, schema, whose)])
