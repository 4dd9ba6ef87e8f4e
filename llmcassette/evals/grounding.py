"""Identifiers in an answer must come from its input."""

import re

from llmcassette.base.calls import Call
from llmcassette.base.paths import leaves
from llmcassette.evals.arguments import compiled
from llmcassette.evals.evidence import Found, excerpt, failure, first_few, outputs, require_answer, texts_in, written

# Not \w: Chinese and Japanese put no space around an identifier.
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


class _Text:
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
            *first_few(list(invented.values())),
            f"the input holds: {', '.join(first_few(list(filter(None, known)))) or 'none'}",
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
