"""Calls as a conversation, in which each shows only what it adds to the earlier ones."""

from collections.abc import Callable, Iterator

from llmcassette.base.exchange import Recording
from llmcassette.base.functions import function_in
from llmcassette.base.grpc_form import is_grpc
from llmcassette.base.text import count
from llmcassette.comparison.changes import (
    Kind,
    Pair,
    Side,
    address,
    answer_text,
    function_call_text,
    function_outcome,
    message_text,
    value_text,
)
from llmcassette.comparison.differences import Piece, align, shorten
from llmcassette.comparison.requests import settings_of
from llmcassette.matching.canonical import canonical
from llmcassette.providers.fields import EARLIER_ANSWER_FIELDS, PROMPT_FIELDS, TOOLS_FIELD
from llmcassette.reports.model import CallPair, Conversation, ShownCall, Utterance, UtterancePair

_LONGEST_BODY = 2000
_LONGEST_UNFOLDED = 600  # characters of an utterance that did not change

_WordDiff = Callable[[str, str], list[Piece]]


class _Transcript:
    """Give it one recording's calls, in order."""

    def __init__(self) -> None:
        self._histories: set[int] = set()
        self._latest: dict[str, str] = {}

    def add(self, side: Side) -> ShownCall:
        request = side.exchange.request
        if function_in(request):
            ending, result = function_outcome(side.exchange.response)
            said = [Utterance("call", shorten(function_call_text(request), _LONGEST_BODY))]
            said.append(Utterance(ending, shorten(result, _LONGEST_BODY)))
        elif side.call is None:
            body = request.body if isinstance(request.body, str) else value_text(request.body)
            said = [] if request.body is None else [Utterance("request", shorten(body, _LONGEST_BODY))]
            said.append(Utterance("response", answer_text(side)))
        else:
            said = [*self._settings(side), *self._messages(side), Utterance("answer", answer_text(side))]
        return ShownCall(side.number, address(side), said, _outcome(side))

    def _settings(self, side: Side) -> list[Utterance]:
        fields = settings_of(canonical(side.exchange.request))
        tools = fields.pop(TOOLS_FIELD) if isinstance(fields.get(TOOLS_FIELD), dict) else {}
        hidden = PROMPT_FIELDS | EARLIER_ANSWER_FIELDS | {"model", "(operation)", "(websocket)"}
        texts = {
            "settings": ", ".join(f"{name}={value_text(fields[name])}" for name in sorted(fields.keys() - hidden)),
            "tools": "\n".join(
                f"{name} {value_text({key: value for key, value in tool.items() if key != 'name'})}"
                for name, tool in tools.items()
            ),
        }
        said = [Utterance(role, text or "none") for role, text in texts.items() if text != self._latest.get(role, "")]
        self._latest = texts
        return said

    def _messages(self, side: Side) -> list[Utterance]:
        assert side.call is not None
        said = [Utterance(message["role"], message_text(message)) for message in side.call.messages]
        history = known = 0
        for number, one in enumerate([*said, Utterance("assistant", answer_text(side))], 1):
            history = hash((history, one.role, one.text.strip()))
            if history in self._histories and number < len(said):
                known = number
            self._histories.add(history)
        return [Utterance("earlier", f"{count(known, 'message')}, as above"), *said[known:]] if known else said


def _outcome(side: Side) -> str:
    call, response = side.call, side.exchange.response
    parts = [f"status {response.status}" if response.status and not (call and response.ok) else "", response.ending]
    if function_in(side.exchange.request):
        parts = []
    elif is_grpc(side.exchange.request.url):  # its own status, if that is not OK, is in the response
        parts = [response.ending]
    parts.append("stale: this answer was given to another request" if side.exchange.stale else "")
    if call:
        parts += [
            call.finish_reason,
            f"{call.usage.input_tokens:,} tokens in, {call.usage.output_tokens:,} out" if call.usage else "",
            f"served by {call.served_model}" if call.served_model not in (None, call.model) else "",
            call.fingerprint and f"fingerprint {call.fingerprint}",
        ]
    return ", ".join(filter(None, parts))


def conversation(test: str, recording: Recording) -> Conversation:
    transcript = _Transcript()
    calls = [transcript.add(Side(number, exchange, "")) for number, exchange in enumerate(recording.exchanges, 1)]
    return Conversation(test, _preamble(recording), calls)


def _preamble(recording: Recording) -> list[str]:
    """What is stored beside the calls."""
    lines = [
        recording.stopped_early,
        recording.imported_from and f"imported from {recording.imported_from}",
        *(f"allowed alias: {name}" for name in recording.allowed_aliases),
        *(f"allowed timestamp: {value}" for value in recording.allowed_timestamps),
        *(f"masked: {mask['mask']} in {mask['path']}" for mask in recording.masks),
        *(f"varies: {path} by {leeway}" for path, leeway in recording.varies.items()),
        *(f"{name}: {rate['passed']} of {rate['n']}" for name, rate in recording.rates.items()),
        *(f"remembered {name} = {value_text(value)}" for name, value in recording.remembered.items()),
    ]
    return list(filter(None, lines))


def side_by_side(pairs: list[Pair], diff: _WordDiff) -> Iterator[CallPair]:
    before, after = _Transcript(), _Transcript()
    for pair in pairs:
        old = before.add(pair.old) if pair.old else None
        new = after.add(pair.new) if pair.new else None
        was, now = (call.utterances if call else [] for call in (old, new))
        aligned = align(was, now, lambda one: one, lambda one: one.role)
        kinds = [kind for kind in Kind if any(change.kind is kind for change in pair.changes)]
        yield CallPair(old, new, kinds, [_paired(*both, diff) for both in aligned])


def _paired(old: Utterance | None, new: Utterance | None, diff: _WordDiff) -> UtterancePair:
    if old is None:
        assert new is not None
        return UtterancePair(new.role, None, [Piece("added", new.text)])
    if new is None:
        return UtterancePair(old.role, [Piece("removed", old.text)], None)
    pieces = diff(old.text, new.text)
    was, now = ([piece for piece in pieces if piece.op != other] for other in ("added", "removed"))
    return UtterancePair(new.role, was, now, is_folded=old == new and len(new.text) > _LONGEST_UNFOLDED)
