"""Whether a later call judges an answer. Its recorded verdict then says nothing about a damaged one."""

import json
import re

from llmcassette.base.calls import Call
from llmcassette.base.paths import leaves
from llmcassette.comparison.structured import parse_structured

_ASKS_TO_JUDGE = re.compile(r"\b(judg(e|ing)|grad(e|er|ing)|evaluat\w+|assess\w*|rubric|verdict|rate|score)\b", re.I)
_VERDICT_FIELD = re.compile("verdict|score|rating|grade|pass|correct", re.IGNORECASE)
_VERDICT = re.compile(r"\W*(yes|no|true|false|pass(ed)?|fail(ed)?|(in)?correct|[0-9./]+)\W*(\n|$|[.,:;] )", re.I)
_MOST_WORDS_IN_A_LABEL = 3
_FEWEST_WORDS_IN_PROSE = 3


def is_judge_of(answer: Call, later: Call) -> bool:
    """It is shown the answer, as no turn of a conversation, and it is asked for a verdict or gives one.

    A later step of a chain reads the answer too, but goes on to write something else.
    """
    prompt = "\n".join(one["content"] for one in later.messages if one["role"] in ("system", "user"))
    quotations = [one for one in _quotable(answer) if one in prompt]
    for quotation in quotations:
        prompt = prompt.replace(quotation, "")
    return bool(quotations) and (bool(_ASKS_TO_JUDGE.search(prompt)) or _is_verdict(later, prompt))


def _values_of(call: Call) -> list[object]:
    structured = parse_structured(call.text)
    return [tool.arguments for tool in call.tool_calls] + ([structured.value] if structured else [])


def _quotable(call: Call) -> list[str]:
    """The whole text, also as JSON and Python escape it, and the prose inside JSON."""
    inside = [leaf for _, leaf in leaves(_values_of(call)) if isinstance(leaf, str)]
    texts = [call.text, *(one for one in inside if len(one.split()) >= _FEWEST_WORDS_IN_PROSE)]
    return [
        spelled
        for text in map(str.strip, texts)
        if text
        for spelled in (text, json.dumps(text)[1:-1], repr(text)[1:-1])
    ]


def _is_verdict(call: Call, prompt: str) -> bool:
    fields = list(leaves(_values_of(call)))
    if any(isinstance(value, bool) or _VERDICT_FIELD.search(str(path[1:])) for path, value in fields):
        return True
    label = call.text.strip(" \n.!\"'*").casefold()
    is_offered_label = 0 < len(label.split()) <= _MOST_WORDS_IN_A_LABEL and label in prompt.casefold()
    return is_offered_label or bool(_VERDICT.match(call.text))
