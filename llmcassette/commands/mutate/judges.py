"""Whether a later call judges an answer. Its recorded verdict then says nothing about a damaged one.

The next step of a chain reads the answer too, and any word may stand in its prompt. So the reply decides: a judge gives
a verdict and at most its reasons. Only a reply that could be either, such as a label, needs the prompt's words too.
"""

import json
import re

from llmcassette.base.calls import Call
from llmcassette.base.paths import JsonPath, leaves
from llmcassette.comparison.languages import WORD, folded, lexicon_for
from llmcassette.comparison.structured import parse_structured

_ASKS_TO_JUDGE = re.compile(
    r"\b(judg(e|ing)|grad(e|er|ing)|evaluat(e|or|ing)|assess|rubric|criteri(a|on)|verdict|score|rating"
    r"|rate (the|this|it|how|each)|(is|does|was) (this|the (following|answer|response|reply|summary|output))"
    r"|yes\W+(or\W+)?no|[01] ?(to|and|-) ?(5|10|100)|out of (5|10|100))\b"
)
_NAME = "(verdict|score|rating|grade|judge?ment)"
_WORD = r"(true|false|pass(ed|es)?|fail(ed|s)?|(in)?correct|[0-9.]+ ?/ ?(5|10|100))"
# A line such as "PASS", "Fail: it is rude", "4/5", "**No**" or "It is rude. Final score: 2".
_VERDICT = re.compile(rf"^\W*{_WORD}\W*($|[.,:;-] )|^\W*(yes|no)\W*$|^\W*{_NAME}\W*:|\b{_NAME}\W*:\W*[\w./]+\W*$")
_VERDICT_FIELD = re.compile(rf"\b({_NAME}|choice)$")
_REASON_FIELD = re.compile("reason|explanation|rationale|justification|feedback|comment|critique|analysis|thought")
_MOST_WORDS_IN_A_LABEL = 3
_FEWEST_WORDS_IN_PROSE = 3


def is_judge_of(answer: Call, later: Call) -> bool:
    """It is shown the answer, as no turn of a conversation, and gives a verdict."""
    said = [one for one in later.messages if one["role"] in ("system", "user")]
    # What the model was told before it answered is no quotation, though the answer may repeat it.
    new = "\n".join(one["content"] for one in said if one not in answer.messages)
    quotations = [one for one in _quotable(answer) if one in new]
    if not quotations:
        return False
    prompt = "\n".join(one["content"] for one in said)
    for quotation in quotations:
        prompt = prompt.replace(quotation, "")
    is_asked = bool(_ASKS_TO_JUDGE.search(folded(prompt)))
    # A bare number or boolean has no name, and is read as text.
    if fields := [(path, value) for path, value in leaves(_values_of(later)) if path[1:]]:
        return _are_verdicts([(_name_of(path), value) for path, value in fields], is_asked=is_asked)
    return _is_verdict(folded(later.text), is_asked=is_asked)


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


def _name_of(path: JsonPath) -> str:
    """The last key, as words."""
    key = next((step for step in reversed(path) if isinstance(step, str)), "")
    return re.sub("_|(?<=[a-z])(?=[A-Z])", " ", key).lower()


def _are_verdicts(fields: list[tuple[str, object]], *, is_asked: bool) -> bool:
    verdicts = [
        bool(_VERDICT_FIELD.search(name))
        or _is_verdict(folded(str(value)), is_asked=is_asked and isinstance(value, int | float))
        for name, value in fields
        if not _REASON_FIELD.search(name)
    ]
    return any(verdicts) and (is_asked or all(verdicts))


def _is_verdict(text: str, *, is_asked: bool) -> bool:
    """It stands alone, before the reasons or after them."""
    lines = text.strip().splitlines()
    if any(_VERDICT.search(line) for line in (*lines[:1], *lines[-1:])):
        return True
    is_label = 0 < len(WORD.findall(text)) <= _MOST_WORDS_IN_A_LABEL
    is_yes_or_no = bool(lexicon_for(text, "").opening.match(text))
    if is_asked:
        return is_label or is_yes_or_no or bool(re.match(r"\W*[0-9]+( ?[-,:] |\n)", text))
    return is_label and is_yes_or_no
