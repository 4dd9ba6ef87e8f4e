"""What an unquoted YAML scalar stands for. It is apart from the reader, so that most files need no PyYAML."""

import re
from typing import Any

# Only what YAML 1.1 and 1.2 agree on is not text, so `no`, `1e3` and dates stay text whoever dropped their quotes.
_WORDS = {
    spelling: value
    for word, value in {"true": True, "false": False, "null": None, "~": None, "": None}.items()
    for spelling in (word, word.title(), word.upper())
}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,4000})(\.[0-9]+(?:[eE][-+][0-9]+)?)?")


def plain_value(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    number = _NUMBER.fullmatch(text)
    return text if not number else float(text) if number[1] else int(text)
