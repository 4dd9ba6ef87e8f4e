"""The tokens in an answer's log probabilities, which spell its text a second time."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from llmcassette.providers.json_lookup import Json, items_at, objects_at, text_at

LOGPROBS_FIELDS = frozenset({"logprobs", "logprobsResult"})


class Token(NamedTuple):
    spelling: bytes  # it may start or end inside a character
    respell: Callable[[str], None]  # changes the token and its alternatives in place, and leaves their probabilities


def tokens_in(logprobs: Any) -> Iterator[Token]:
    """Those that the model chose, in order. `logprobs` is the value of one of `LOGPROBS_FIELDS`."""
    for at, text in enumerate(items_at(logprobs, "tokens")):  # OpenAI's Completions API
        if isinstance(text, str) and isinstance(logprobs["tokens"], list):
            yield Token(text.encode(errors="replace"), partial(_respell_listed, logprobs, at))
    steps = items_at(logprobs, "topCandidates")
    for at, entry in enumerate(objects_at(logprobs, "chosenCandidates")):  # Gemini
        yield _token(entry, objects_at(steps[at], "candidates") if at < len(steps) else [])
    entries = [*objects_at(logprobs), *objects_at(logprobs, "content"), *objects_at(logprobs, "refusal")]
    for entry in entries:  # OpenAI's other APIs, Ollama and Cohere
        if "token" in entry or "text" in entry:
            yield _token(entry, objects_at(entry, "top_logprobs"))


def _token(entry: Json, alternatives: list[Json]) -> Token:
    numbers = items_at(entry, "bytes")
    if numbers and all(type(number) is int and 0 <= number < 256 for number in numbers):
        spelling = bytes(numbers)
    else:
        spelling = (text_at(entry, "token") or text_at(entry, "text")).encode(errors="replace")
    return Token(spelling, partial(_respell, [entry, *alternatives]))


def _respell(entries: list[Json], text: str) -> None:
    for entry in entries:
        token_ids = [0] * len(items_at(entry, "token_ids"))
        new = {"token": text, "text": text, "bytes": list(text.encode()), "tokenId": 0, "token_ids": token_ids}
        entry.update({name: value for name, value in new.items() if entry.get(name) is not None})


def _respell_listed(logprobs: Json, at: int, text: str) -> None:
    old, logprobs["tokens"][at] = logprobs["tokens"][at], text
    alternatives = items_at(logprobs, "top_logprobs")
    if at < len(alternatives) and isinstance(alternatives[at], dict):
        alternatives[at] = {text: alternatives[at][old]} if old in alternatives[at] else {}
