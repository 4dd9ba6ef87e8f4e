"""Identifiers in an answer must come from its input."""

import re

from llmcassette.base.calls import Call
from llmcassette.evals.arguments import compiled
from llmcassette.evals.evidence import excerpt, failure, first_few, outputs, require_answer, texts_in

# Not \w: Chinese and Japanese put no space around an identifier.
_LETTER = "[0-9A-Za-z\u00c0-\u052f]"
# What makes `AB-123` a part of `AB-123-4`, `X-AB-123` or `AB-123.5`, but not of `AB-123-related` or `AB-123.`
_JOINT = rf"(?<={_LETTER})(?:_(?={_LETTER})|-(?=[0-9]))|(?<=[0-9A-Z])-(?=[A-Z])|(?<=[0-9])\.(?=[0-9])"
_IN_WORD = re.compile(_LETTER)
_IN_COMPOUND = re.compile(f"{_LETTER}|{_JOINT}")


def assert_grounded(call: Call, pattern: str | re.Pattern[str]) -> list[str]:
    """Every match of `pattern` in the answer and its tool arguments occurs whole in the input. Returns the matches."""
    __tracebackhide__ = True
    require_answer(call)
    identifier = compiled(pattern)
    source = _input_of(call)
    grounded: dict[str, None] = {}
    invented: dict[str, str] = {}
    for place, text in outputs(call):
        for match in identifier.finditer(text):
            if not match[0] or match[0].isspace():
                continue
            # A pattern may match only a part of what the model wrote, and it is the whole that must be in the input.
            word, compound = (_widened(text, *match.span(), part) for part in (_IN_WORD, _IN_COMPOUND))
            if _occurs_whole(word, source) or _occurs_whole(compound, source):
                grounded[match[0]] = None
            else:
                invented.setdefault(word, f"{word}, in {place}: {excerpt(text, *match.span())}")
    if invented:
        known = dict.fromkeys(_widened(source, *match.span(), _IN_COMPOUND) for match in identifier.finditer(source))
        raise failure(
            "The answer holds an identifier that is not in the input.",
            *first_few(list(invented.values())),
            f"the input holds: {', '.join(first_few(list(filter(None, known)))) or 'none'}",
        )
    return list(grounded)


def _input_of(call: Call) -> str:
    turns = [
        [message["content"], *(tool.arguments for tool in message.get("tool_calls", []))] for message in call.messages
    ]
    return "\n".join(texts_in([turns, call.tools, call.response_schema]))


def _widened(text: str, start: int, end: int, part: re.Pattern[str]) -> str:
    while start and part.match(text, start - 1) and part.match(text, start):
        start -= 1
    while end and part.match(text, end) and part.match(text, end - 1):
        end += 1
    return text[start:end]


def _occurs_whole(word: str, source: str) -> bool:
    return any(_widened(source, *match.span(), _IN_COMPOUND) == word for match in re.finditer(re.escape(word), source))
