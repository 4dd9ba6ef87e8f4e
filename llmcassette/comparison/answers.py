"""Whether the model now behaves differently, or only words it differently."""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, zip_longest
from typing import Any

from llmcassette import providers
from llmcassette.base.calls import Call, ToolCall
from llmcassette.base.exchange import CALLERS_DOING, Body, Response
from llmcassette.base.functions import function_in
from llmcassette.base.paths import JsonPath, format_path, leaves
from llmcassette.base.streams import Stream
from llmcassette.comparison.changes import WHOLE_ANSWER, Aspect, Change, Kind, Side, answer_text, tool_call_text
from llmcassette.comparison.differences import ABSENT, align, differences
from llmcassette.comparison.meaning import REFUSAL, Circumstances, changes_of_meaning, is_respelled
from llmcassette.comparison.requests import Echoes
from llmcassette.comparison.sameness import Vector, cosine, embeddings_in, is_wobble
from llmcassette.comparison.structured import (
    are_other_choices,
    aspect_of,
    labels_in,
    parse_structured,
    structured_changes,
)
from llmcassette.matching.masks import Masker
from llmcassette.providers.fields import (
    ARGUMENTS_FIELD,
    END_TIME_FIELDS,
    NOISE_FIELDS,
    REASONING_FIELDS,
    USAGE_FIELDS,
    is_bookkeeping,
    is_output_tool,
    without_settings,
)
from llmcassette.providers.json_lookup import object_at
from llmcassette.redaction.stand_ins import lasting_claims

_UNTOLD = NOISE_FIELDS | USAGE_FIELDS | END_TIME_FIELDS
_MOST_UNREAD = 5


def answer_changes(old: Side, new: Side, echoes: Echoes, masker: Masker) -> Iterator[Change]:
    was, now = old.exchange.response, new.exchange.response
    if function := function_in(new.exchange.request):
        yield from _result_changes(function, old, new, echoes)
    elif _outcome(was) != _outcome(now):
        yield Change(Kind.BEHAVIOUR, "status", _outcome(was), _outcome(now), voids_answer=True)
    elif old.call and new.call and was.ok:
        circumstances = Circumstances(old.call, new.call, masker)
        changes = [one for change in _model_changes(old.call, new.call) for one in _judged(change, circumstances)]
        yield from changes
        has_changed = any(change.kind is not Kind.DRIFT for change in changes)
        if not has_changed and not _was_cut_short(old.call, new.call) and _operation(old) == _operation(new):
            yield from _unread_changes(old.call, new.call)
    else:
        yield from _body_changes(old, new, echoes)
        yield from _claim_changes(old, new)


def _judged(change: Change, circumstances: Circumstances) -> list[Change]:
    """Reworded prose is behaviour wherever a rule finds another meaning in it."""
    if not (change.is_output and change.path and isinstance(change.old, str) and isinstance(change.new, str)):
        return [change]
    findings = changes_of_meaning(change.old, change.new, circumstances)
    if change.kind is Kind.BEHAVIOUR:  # `varies` may excuse another label, but not a refusal in its place
        findings = [finding for finding in findings if finding.reason == REFUSAL]
    return [
        replace(
            change,
            kind=Kind.BEHAVIOUR,
            subject=f"{change.subject}: {reason}",
            aspect=Aspect.STATUS if reason == REFUSAL else Aspect.LABEL,
            part=change.subject,
            reason=reason,
            sentences=(was, now),
        )
        for reason, was, now in findings
    ] or [change]


def _outcome(response: Response) -> int | str | None:
    closing = response.turn and response.turn.closing
    if closing and closing.by == "server" and closing.code not in (None, 1000):
        return f"closed with {closing.code}"
    if response.ending is None or (response.ending in CALLERS_DOING and response.status):
        return response.status
    return " ".join(map(str, filter(None, (response.status, response.ending))))


def _operation(side: Side) -> str | None:
    model_call = providers.as_model_call(side.exchange.request)
    return model_call.operation if model_call else None


def _was_cut_short(*calls: Call) -> bool:
    return any(call.response.ending for call in calls)


def _model_changes(old: Call, new: Call) -> Iterator[Change]:
    was, now = providers.read_details(old), providers.read_details(new)
    if bool(was.error) != bool(now.error):
        yield Change(
            Kind.BEHAVIOUR, "error in the response", was.error or ABSENT, now.error or ABSENT, voids_answer=True
        )
        return
    yield from _choice_changes(old, new)
    for number, choices in enumerate(zip(was.further_choices, now.further_choices, strict=False), 2):
        yield from (replace(one, subject=f"choice {number}, {one.subject}") for one in _choice_changes(*choices))
    if not _was_cut_short(old, new):
        if len(was.further_choices) != len(now.further_choices):
            yield Change(Kind.BEHAVIOUR, "count of choices", len(was.further_choices) + 1, len(now.further_choices) + 1)
        yield from _hosted_changes(was.hosted_calls, now.hosted_calls)
    yield from _drift(old, new)


def _hosted_changes(old: list[ToolCall], new: list[ToolCall]) -> Iterator[Change]:
    """How often a model searches, and in what words, is chance; whether it does is not."""
    was, now = (", ".join(sorted({one.name for one in side if one.arguments is None})) for side in (old, new))
    if was != now:
        yield Change(Kind.BEHAVIOUR, "built-in tools used", was or ABSENT, now or ABSENT, Aspect.TOOL)
    before, after = ([one for one in side if one.arguments is not None] for side in (old, new))
    yield from _tool_changes(before, after, {}, set())


def _choice_changes(old: Call, new: Call) -> Iterator[Change]:
    calls_other_tools = bool(old.tool_calls) != bool(new.tool_calls)
    output_tools = {tool.name for tool in new.tool_calls if is_output_tool(tool.name, new)}
    yield from _tool_changes(old.tool_calls, new.tool_calls, new.tools, output_tools)
    # How far a caller read before it stopped is chance, and a tool call that came or went has been said already.
    is_implied = calls_other_tools and {old.finish_reason, new.finish_reason} == {"stop", "tool_calls"}
    if old.finish_reason != new.finish_reason and not is_implied and not _was_cut_short(old, new):
        yield Change(Kind.BEHAVIOUR, "finish reason", old.finish_reason, new.finish_reason)
    if old.refusal != new.refusal:
        kind = Kind.WORDING if old.refusal and new.refusal else Kind.BEHAVIOUR
        yield Change(kind, "refusal", old.refusal or ABSENT, new.refusal or ABSENT, voids_answer=True)
    if old.text != new.text:
        yield from (replace(change, is_output=True) for change in _text_changes(old, new))


def _drift(old: Call, new: Call) -> Iterator[Change]:
    # Another model that was asked for is an edit, and is reported as one.
    if old.model == new.model:
        if old.served_model != new.served_model and not (_was_cut_short(old, new) and not new.served_model):
            yield Change(Kind.DRIFT, "served model", old.served_model, new.served_model)
        if old.fingerprint != new.fingerprint and not (_was_cut_short(old, new) and not new.fingerprint):
            yield Change(Kind.DRIFT, "system fingerprint", old.fingerprint, new.fingerprint)


def _tool_changes(
    old: list[ToolCall], new: list[ToolCall], schemas: dict[str, Any], output_tools: set[str]
) -> Iterator[Change]:
    if old != new and sorted(map(_spelled, old)) == sorted(map(_spelled, new)):
        before, after = (", ".join(map(tool_call_text, side)) for side in (old, new))
        yield Change(Kind.BEHAVIOUR, "order of tool calls", before, after, Aspect.TOOL)
        return
    for was, now in align(old, new, _spelled, lambda call: call.name, lambda _: None):
        if was and now and was.name == now.name and now.name in output_tools:
            for change in structured_changes("output", was.arguments, now.arguments, [schemas.get(now.name)]):
                yield replace(change, path=(now.name, *change.path), is_argument=True, is_output=True)
        elif was and now and was.name == now.name:
            for one in differences(was.arguments, now.arguments):
                subject = f"tool call {now.name}({format_path(one.path)})"
                aspect = aspect_of(one, labels_in([schemas.get(now.name)]))
                yield Change(Kind.BEHAVIOUR, subject, one.old, one.new, aspect, (now.name, *one.path), is_argument=True)
        else:
            texts = [tool_call_text(one) if one else ABSENT for one in (was, now)]
            yield Change(Kind.BEHAVIOUR, "tool call", texts[0], texts[1], Aspect.TOOL, old_tool=was.name if was else "")


def _spelled(call: ToolCall) -> str:
    return json.dumps([call.name, call.arguments], sort_keys=True)


def _text_changes(old: Call, new: Call) -> Iterator[Change]:
    was, now = parse_structured(old.text), parse_structured(new.text)
    if was and now:
        found = list(structured_changes("output", was.value, now.value, [old.response_schema, new.response_schema]))
        if was.is_fenced != now.is_fenced:
            found.append(Change(Kind.BEHAVIOUR, "output format", was.format, now.format, Aspect.SHAPE))
        if bool(was.prose) != bool(now.prose) and not _was_cut_short(old, new):
            before, after = was.prose or ABSENT, now.prose or ABSENT
            found.append(Change(Kind.BEHAVIOUR, "text around the JSON", before, after, Aspect.SHAPE))
        elif was.prose != now.prose:
            found.append(Change(Kind.WORDING, "text around the JSON", was.prose, now.prose, Aspect.PROSE, WHOLE_ANSWER))
        yield from found or [Change(Kind.WORDING, "output layout", old.text, new.text)]
    elif _was_cut_short(old, new):
        if not (old.text.startswith(new.text) or new.text.startswith(old.text)):
            yield Change(Kind.WORDING, "answer", old.text, new.text, Aspect.PROSE, WHOLE_ANSWER)
    elif (was or now) and old.text and new.text:
        yield Change(Kind.BEHAVIOUR, f"output ({'no longer' if was else 'now'} JSON)", old.text, new.text, Aspect.SHAPE)
    elif any(not (call.text.strip() or call.tool_calls or call.refusal) for call in (old, new)):
        yield Change(Kind.BEHAVIOUR, "answer", old.text or ABSENT, new.text or ABSENT, Aspect.LABEL)
    elif not old.text or not new.text:  # beside a tool call or a refusal
        yield Change(Kind.WORDING, "answer", old.text or ABSENT, new.text or ABSENT)
    elif _are_choices(old, new):
        yield Change(Kind.BEHAVIOUR, "answer", old.text, new.text, Aspect.LABEL, WHOLE_ANSWER)
    else:
        yield Change(Kind.WORDING, "answer", old.text, new.text, Aspect.PROSE, WHOLE_ANSWER)


def _are_choices(old: Call, new: Call) -> bool:
    if isinstance(new.response_schema, dict) and "enum" in new.response_schema:
        return True
    prompts = (one["content"] for one in (*old.messages, *new.messages) if one["role"] in ("system", "user"))
    return are_other_choices(old.text, new.text, prompts) and not is_respelled(old.text, new.text)


def _unread_changes(old: Call, new: Call) -> Iterator[Change]:
    """What a `Call` leaves out: reasoning, vectors, scores, images."""
    if isinstance(old.response.body, Stream) != isinstance(new.response.body, Stream):
        return
    before, after = embeddings_in(old.response.body), embeddings_in(new.response.body)
    yield from _vector_changes(before.vectors, after.vectors)
    was, now = _content(old, before.rest), _content(new, after.rest)
    paths = [path for path in {**was, **now} if was.get(path, ABSENT) != now.get(path, ABSENT)]
    numbers = [path for path in paths if _is_measure(was.get(path), now.get(path))]
    sizes = [sum(type(leaf) in (int, float) for leaf in side.values()) for side in (was, now)]
    if numbers and sizes[0] != sizes[1] and not (old.text or old.tool_calls):
        yield Change(Kind.BEHAVIOUR, "count of numbers in the response", sizes[0], sizes[1])
    elif numbers:
        # Scores wobble from run to run, so this must not fail `verify`.
        more = f" and {len(numbers) - 1:,} more numbers" if numbers[1:] else ""
        yield _leaf_change(Kind.DRIFT, numbers[0], was, now, more)
    others = sorted(set(paths) - set(numbers), key=lambda path: (not _is_decision(path, was, now), str(path)))
    for path in islice(others, _MOST_UNREAD):
        yield _leaf_change(Kind.BEHAVIOUR if _is_decision(path, was, now) else Kind.WORDING, path, was, now)


def _vector_changes(old: dict[JsonPath, Vector], new: dict[JsonPath, Vector]) -> Iterator[Change]:
    if list(map(len, old.values())) != list(map(len, new.values())):
        was, now = (f"{len(side):,} of size {max(map(len, side.values()), default=0):,}" for side in (old, new))
        yield Change(Kind.BEHAVIOUR, "vectors", was, now, Aspect.SHAPE)
        return
    pairs = list(zip(old.values(), new.values(), strict=True))
    if moved := [cosine(*pair) for pair in pairs if not is_wobble(*pair)]:
        told = f"{len(moved):,} of {len(pairs):,} changed, lowest cosine {min(moved):.4f}"
        yield Change(Kind.DRIFT, "vectors", new=told)


def _is_measure(*values: Any) -> bool:
    return any(type(value) is float for value in values)


def _is_decision(path: JsonPath, was: dict[JsonPath, Any], now: dict[JsonPath, Any]) -> bool:
    """A moderation's verdict, or a place in a ranking."""
    return path[0] == "results" and (path[-1] == "index" or isinstance(was.get(path, now.get(path)), bool))


def _leaf_change(
    kind: Kind, path: JsonPath, was: dict[JsonPath, Any], now: dict[JsonPath, Any], more: str = ""
) -> Change:
    subject = f"response {format_path(path)}{more}"
    return Change(kind, subject, was.get(path, ABSENT), now.get(path, ABSENT), Aspect.LABEL)


def _content(call: Call, body: Any) -> dict[JsonPath, Any]:
    """A response's values by path, without noise and what it repeats of the request."""
    if isinstance(body, Stream):
        return _streamed_reasoning(body)
    if not isinstance(body, dict):
        return {} if isinstance(body, list) else {("body",): body}
    return {
        path: leaf
        for path, leaf in leaves(without_settings(body, call.request.body))
        if leaf is not None
        and NOISE_FIELDS.isdisjoint(path)
        and not is_bookkeeping(path)
        and not (call.tool_calls and path[-1] == ARGUMENTS_FIELD)
    }


def _streamed_reasoning(stream: Stream) -> dict[JsonPath, Any]:
    pieces = [
        leaf
        for payload in stream.payloads()
        for path, leaf in leaves(payload)
        if isinstance(leaf, str) and path and path[-1] in REASONING_FIELDS
    ]
    return {("reasoning",): "".join(pieces)} if pieces else {}


def _body_changes(old: Side, new: Side, echoes: Echoes) -> Iterator[Change]:
    """For an error, and for a call that is not a model's, such as a tool's fetch."""
    was, now = _plain(old.exchange.response.body), _plain(new.exchange.response.body)
    is_providers = bool(new.call) or providers.is_resource(new.exchange.request)
    if is_providers:
        was, now = _without_noise(was), _without_noise(now)
    return _value_changes("response", was, now, echoes)


def _result_changes(function: str, old: Side, new: Side, echoes: Echoes) -> Iterator[Change]:
    was, now = (object_at(side.exchange.response.body) for side in (old, new))
    if "returned" in was and "returned" in now and was.get("type") == now.get("type"):
        yield from _value_changes(f"{function}() result", was["returned"], now["returned"], echoes)
    elif answer_text(old) != answer_text(new):
        yield Change(Kind.BEHAVIOUR, f"{function}()", answer_text(old), answer_text(new), voids_answer=True)
    else:  # they differ, if at all, in what that text leaves out
        yield from _value_changes(f"{function}()", was, now, echoes)


def _value_changes(name: str, was: Any, now: Any, echoes: Echoes) -> Iterator[Change]:
    found = [one for one in structured_changes(name, was, now, []) if not echoes.explain(one.old, one.new)]
    found.sort(key=lambda change: change.kind is Kind.WORDING)
    if len(found) > _MOST_UNREAD:  # a fetched page that changed all over must not bury the rest
        last = found[_MOST_UNREAD - 1]
        found[_MOST_UNREAD - 1 :] = [replace(last, subject=f"{last.subject} and {len(found) - _MOST_UNREAD:,} more")]
    yield from (replace(change, path=()) for change in found)  # `varies` is about a model's answer


def _claim_changes(old: Side, new: Side) -> Iterator[Change]:
    """A JSON Web Token is a placeholder in the response, and its claims are stored beside it."""
    tokens = (side.exchange.response.tokens.values() for side in (old, new))
    for was, now in zip_longest(*(map(lasting_claims, side) for side in tokens), fillvalue=ABSENT):
        yield from (replace(change, path=()) for change in structured_changes("token claim", was, now, []))


def _plain(body: Body) -> Any:
    return (list(body.payloads()) or "".join(body.events)) if isinstance(body, Stream) else body


def _without_noise(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _without_noise(child) for name, child in value.items() if name not in _UNTOLD}
    return list(map(_without_noise, value)) if isinstance(value, list) else value
