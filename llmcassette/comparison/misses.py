"""Why a request has no recording, and what to do about it."""

import hashlib
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from llmcassette import providers
from llmcassette.base.exchange import Request
from llmcassette.base.functions import CALL, function_in
from llmcassette.base.grpc_form import shown_method
from llmcassette.base.options import parse_options
from llmcassette.base.paths import format_path, leaves
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port, is_loopback
from llmcassette.comparison.changes import function_call_text
from llmcassette.comparison.differences import (
    ABSENT,
    Difference,
    describe,
    differences,
    fields_of,
    first_edits,
    reordered_schemas,
    shorten,
    word_diff,
)
from llmcassette.matching.canonical import Canonical
from llmcassette.matching.masks import Masker

_MOST_DIFFERENCES = 6
_FAVOUR_FOR_UNUSED = 0.05
_LONG = 100_000  # characters
_SIDE_DOWNLOAD = re.compile(
    r"tiktoken|tokeniz|/encodings/|vocab|merges\.txt|model_prices"
    r"|prices?/.*\.json|genai-prices|huggingface\.co/.*/resolve/|nltk_data"
)
_VOLATILE = {
    "timestamp": 'A date or time changed. Freeze the clock, use cassette.remember(), or add mask=["timestamp"].',
    "uuid": 'A UUID changed. Store it with cassette.remember("id", uuid.uuid4), or add mask=["uuid"].',
    "tmp_path": 'A temp path changed. Add mask=["tmp_path"].',
}


@dataclass(frozen=True, slots=True)
class Candidate:
    """A recording that a missed request may have been meant for."""

    label: str
    form: Canonical
    is_used: bool


def describe_request(request: Request) -> str:
    if function_in(request):
        return printable(shorten(function_call_text(request)))
    model_call, method = providers.as_model_call(request), shown_method(request)
    if model_call is None:
        return printable(f"{method} {shorten(request.url)}")
    return printable(
        f"{method} {urlsplit(request.url).path}" + (f", model {model_call.model}" if model_call.model else "")
    )


def nearest(form: Canonical, candidates: list[Candidate]) -> Candidate | None:
    """The candidate of the same operation, or failing that the same kind, that has most words in common."""
    alike = [one for one in candidates if _kind(one.form) == _kind(form)] or [
        one for one in candidates if "operation" in form.target and "operation" in one.form.target
    ]
    words = _words(form)

    def likeness(candidate: Candidate) -> tuple[float, bool]:
        theirs = _words(candidate.form)
        shared = len(words & theirs) / (len(words | theirs) or 1)
        return (shared if candidate.is_used else shared + _FAVOUR_FOR_UNUSED), not candidate.is_used

    return max(alike, key=likeness, default=None)


def _kind(form: Canonical) -> Any:
    if form.target.get("method") == CALL:
        return form.target["url"]
    return form.target.get("operation") or (form.target["method"], form.target["url"].partition("/")[0])


def _words(form: Canonical) -> set[tuple[Any, str]]:
    return {
        (path[:2], word)
        for path, leaf in leaves(fields_of(form))
        for word in re.findall(r"\w+", str(leaf[:20_000] if isinstance(leaf, str | bytes) else leaf))
    }


def differences_from(recorded: Canonical, sent: Canonical) -> list[Difference]:
    return [*differences(fields_of(recorded), fields_of(sent)), *reordered_schemas(recorded, sent)]


def edits_in(found: list[Difference]) -> dict[str, str]:
    """A line for each difference, under a name that is the same wherever the same edit of a template shows."""
    edits = {}
    for one in found[:_MOST_DIFFERENCES]:
        line = describe(one)
        field: object
        edit: object
        if isinstance(one.old, str) and isinstance(one.new, str) and one.path != ("model",):
            old, new, _ = first_edits(one.old, one.new)
            field, edit = "", [piece for piece in word_diff(old, new) if piece.op != "same"]
        else:
            field, edit = [step for step in one.path if isinstance(step, str)][-1:], line
        edits[hashlib.sha256(ascii([field, edit]).encode()).hexdigest()] = f"{printable(format_path(one.path))}: {line}"
    return edits


def describe_differences(found: list[Difference], candidate: Candidate) -> tuple[list[str], list[str]]:
    """The lines that show how a request differs from a recording, and advice on the changes that are familiar."""
    lines = [f"Nearest recording: {candidate.label}. [-recorded-] {{+sent+}}"]
    lines += [f"  {printable(format_path(one.path))}: {describe(one)}" for one in found[:_MOST_DIFFERENCES]]
    if len(found) > _MOST_DIFFERENCES:
        lines.append(f"  and {len(found) - _MOST_DIFFERENCES:,} more differences")
    advice = [list(_advice(one)) for one in found[:50]]
    if not all(advice):  # the request would still miss, so it is no use to ignore a field
        advice = [given for one, given in zip(found, advice, strict=False) if not _is_added_or_dropped(one)]
    return lines, list(dict.fromkeys(line for given in advice for line in given))


def _is_added_or_dropped(difference: Difference) -> bool:
    """Whether one of the two bodies lacks this field."""
    is_field = isinstance(difference.path[-1], str) and not str(difference.path[0]).startswith("(")
    return is_field and (difference.old is ABSENT or difference.new is ABSENT)


def _advice(difference: Difference) -> Iterator[str]:
    old, new, path = difference.old, difference.new, printable(format_path(difference.path))
    if difference.reordered and difference.path[-1] == "properties":
        yield "A model writes its fields in the order of the schema's properties, so another order is another request."
    elif difference.path[0] == "(headers)":
        yield "A header that can pick the answer changed. If this one cannot, add its lower-case name to ignore=[...]."
    elif difference.reordered or _same_words_reordered(old, new):
        yield f"The items in {path} came in another order. If they come from a set or parallel work, sort them."
    elif _is_added_or_dropped(difference):
        general = re.sub(r"\[\d+\]", "[*]", path)
        yield f"If {path} cannot change the answer, add ignore=[{general!r}]; no re-recording is needed."
    elif difference.path != ("model",):
        yield from _volatile_advice(old, new)


def _volatile_advice(old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, str) and isinstance(new, str):
        old, new, _ = first_edits(old, new)

    def equal_under(masks: list[str]) -> bool:
        mask: Callable[[Canonical], Canonical] = Masker(parse_options({"mask": masks}, "advice")).apply
        return mask(Canonical({}, old)) == mask(Canonical({}, new))

    if equal_under(list(_VOLATILE)):
        needed = [name for name in _VOLATILE if not equal_under([other for other in _VOLATILE if other != name])]
        yield from (_VOLATILE[name] for name in needed or [name for name in _VOLATILE if equal_under([name])][-1:])


def _same_words_reordered(old: Any, new: Any) -> bool:
    if not isinstance(old, str) or not isinstance(new, str):
        return False
    if len(old) > _LONG and sum(old.encode(errors="replace")) != sum(new.encode(errors="replace")):
        return False  # a quick look: they do not have the same characters
    old_words, new_words = re.findall(r"\w+", old), re.findall(r"\w+", new)
    return old_words != new_words and sorted(old_words) == sorted(new_words)


def side_call_advice(request: Request) -> list[str]:
    """What to do about a request that is not a model call."""
    if providers.as_model_call(request) or providers.is_resource(request) or function_in(request):
        return []
    host, port = host_and_port(request.url)
    address = printable(f"{host}:{port}" if is_loopback(host) else host)
    if _SIDE_DOWNLOAD.search(request.url):
        return [
            "This is a side download (a tokenizer or a price list) that a library caches, so it may not have been made "
            "while recording. Fetch it before the tests run and keep its cache (TIKTOKEN_CACHE_DIR, HF_HOME, "
            f'LITELLM_LOCAL_MODEL_COST_MAP=True), or let it through with passthrough=["{address}"].'
        ]
    return [
        f'This is not a model call. To let it go live, add passthrough=["{address}"]; '
        f'to drop it (telemetry), add mute=["{address}"].'
    ]
