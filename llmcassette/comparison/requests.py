"""What was edited in a request: its prompt, tools, parameters or model."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from llmcassette import providers
from llmcassette.base.calls import Call, Message
from llmcassette.base.exchange import Request
from llmcassette.base.paths import JsonPath, format_path, leaves
from llmcassette.comparison.changes import Change, Kind, Side
from llmcassette.comparison.differences import ABSENT, Difference, differences, reordered_schemas
from llmcassette.comparison.echoes import Echoes
from llmcassette.comparison.sequences import align
from llmcassette.comparison.showing import message_text
from llmcassette.matching.canonical import Canonical, canonical
from llmcassette.matching.masks import Masker
from llmcassette.providers.noise import ID_FIELDS
from llmcassette.redaction.secrets import is_base64

# The top-level fields that the providers read as `Call.messages`.
PROMPT_FIELDS = frozenset(
    """
    messages message input inputs contents content system instructions systemInstruction system_instruction prompt
    preamble chat_history texts documents query inputText client_frames earlier_frames
    """.split()
)
_QUOTING_FIELDS = PROMPT_FIELDS - {"prompt"} | {"tool_outputs"}
_SUBJECTS = {"system": "system prompt", "tool": "tool result"}
_MODEL_THOUGHTS = ("thinking", "reasoning", "thought", "summary")
_MEDIA_FIELDS = frozenset({"url", "image_url", "file_url", "fileUri", "data", "bytes", "file_data", "detail"})


def request_changes(old: Side, new: Side, echoes: Echoes, masker: Masker) -> Iterator[Change]:
    forms = [canonical(side.exchange.request) for side in (old, new)]
    if masker:
        forms = [masker.apply(form) for form in forms]
    was, now = map(settings_of, forms)
    calls = [_read(side, form) if masker else side.call for side, form in zip((old, new), forms, strict=True)]
    if calls[0] and calls[1]:
        prompts = [{name: fields.pop(name) for name in sorted(PROMPT_FIELDS & fields.keys())} for fields in (was, now)]
        yield from _message_changes(calls[0].messages, calls[1].messages, echoes)
        if was.get("(operation)") == now.get("(operation)"):
            reads_the_same = list(map(_said, calls[0].messages)) == list(map(_said, calls[1].messages))
            found = differences(prompts[0], prompts[1])
            yield from _changes((one for one in found if _is_unread(one, reads_the_same=reads_the_same)), echoes)
        if calls[0].tools != calls[1].tools and "tools" not in was and "tools" not in now:
            was["tools"], now["tools"] = calls[0].tools, calls[1].tools
    tools = [list(fields["tools"]) if isinstance(fields.get("tools"), dict) else [] for fields in (was, now)]
    if tools[0] != tools[1] and sorted(tools[0]) == sorted(tools[1]):
        yield Change(Kind.REQUEST, "order of tools", tools[0], tools[1])
    yield from _changes(differences(was, now), echoes)
    yield from _changes(reordered_schemas(*forms), echoes)


def settings_of(form: Canonical) -> dict[str, Any]:
    """A request's fields, with its tools by name. Parentheses keep its address apart from fields of the same name."""
    body = form.body if isinstance(form.body, dict) else {} if form.body is None else {"body": form.body}
    fields = {name if name == "model" else f"({name})": value for name, value in form.target.items()} | body
    tools = fields.get("tools")
    if isinstance(tools, list) and all(isinstance(tool, dict) for tool in tools):
        declared = [tool["function"] if isinstance(tool.get("function"), dict) else tool for tool in tools]
        by_name = {str(tool.get("name") or tool.get("type") or ""): tool for tool in declared}
        if len(by_name) == len(tools) and "" not in by_name:
            fields["tools"] = by_name
    return fields


def _read(side: Side, form: Canonical) -> Call | None:
    """The call as the key sees it, without what is ignored or masked."""
    request: Request = side.exchange.request
    unanswered = replace(side.exchange.response, body=None)
    masked = replace(side.exchange, request=replace(request, body=form.body), response=unanswered)
    return side.call and (providers.read_call(masked) or side.call)


def _said(message: Message) -> tuple[str, str]:
    return message["role"], message_text(message)


def _message_changes(old: list[Message], new: list[Message], echoes: Echoes) -> Iterator[Change]:
    lengths = len(old), len(new)
    old, new = ([message for message in side if not echoes.is_answer(message)] for side in (old, new))
    if len(old) == len(new) and lengths[0] != lengths[1]:
        yield Change(Kind.REQUEST, "earlier answers in the prompt", lengths[0] - len(old), lengths[1] - len(new))
    for was, now in align(old, new, _said, lambda message: message["role"]):
        message = now or was
        assert message is not None
        subject = _SUBJECTS.get(message["role"], f"{message['role']} message")
        before, after = (message_text(one) if one else ABSENT for one in (was, now))
        if before != after and not echoes.explain(before, after):
            if isinstance(before, str) and isinstance(after, str):
                before = echoes.updated(before, after)
            yield Change(Kind.REQUEST, subject, before, after)


def _is_unread(difference: Difference, *, reads_the_same: bool) -> bool:
    """Whether this part of the prompt is something that comparing the messages' text does not show."""
    old, new, path = difference.old, difference.new, difference.path
    if _is_thought(path) or any(_is_thought(_type_of(value)) for value in (old, new)):
        return False
    is_replaced = old is not ABSENT and new is not ABSENT
    is_media = path[-1] in _MEDIA_FIELDS or any(
        isinstance(leaf, bytes) or (isinstance(leaf, str) and is_base64(leaf)) for _, leaf in leaves(new)
    )
    return reads_the_same or (is_replaced and is_media)


def _type_of(value: Any) -> JsonPath:
    return (str(value.get("type")),) if isinstance(value, dict) else ()


def _is_thought(path: JsonPath) -> bool:
    return any(word in str(step).lower() for step in path for word in _MODEL_THOUGHTS)


def _changes(found: Iterator[Difference], echoes: Echoes) -> Iterator[Change]:
    for one in found:
        is_new_id = one.path[-1] in ID_FIELDS and isinstance(one.old, str) and isinstance(one.new, str)
        # A stored prompt or file that the test did not create is the user's choice, and so is an `id` in a schema.
        is_noise = is_new_id and one.path[0] in _QUOTING_FIELDS and one.path[-1] != "file_id"
        if not is_noise and not echoes.explain(one.old, one.new):
            subject = format_path(one.path) + (" (reordered)" if one.reordered else "")
            yield Change(Kind.REQUEST, subject, one.old, one.new)
