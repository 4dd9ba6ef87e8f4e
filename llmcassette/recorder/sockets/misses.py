"""What is said when a client does something on a WebSocket that was not recorded."""

from os.path import commonprefix
from typing import Any

from llmcassette.base.errors import CassetteMiss
from llmcassette.base.exchange import Request
from llmcassette.base.grpc_form import is_grpc
from llmcassette.base.modes import Mode
from llmcassette.base.text import count, printable
from llmcassette.base.websockets import FRAMES, Position
from llmcassette.comparison.changes import value_text
from llmcassette.comparison.differences import shorten
from llmcassette.comparison.misses import (
    Candidate,
    describe_differences,
    describe_request,
    differences_from,
    nearest,
    side_call_advice,
)
from llmcassette.matching.canonical import Canonical, canonical
from llmcassette.matching.frames import Audio, with_frames
from llmcassette.matching.masks import Masker
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.explanation import miss
from llmcassette.recorder.sockets.conversation import Conversation

_LONGEST_FRAME = 200
_NO_MIXING = "Mode `missing` cannot continue a replayed connection live, so use mode `record`."


def unknown_connection(
    request: Request, recorded: list[Conversation], used_up: int, masker: Masker, config: RecorderConfig
) -> CassetteMiss:
    """`request` is already redacted. `used_up` connections were recorded for it."""
    where, asked = printable(config.shown_path), describe_request(request)
    if used_up:
        return miss(
            config,
            f"This {_noun(request)} was opened more often than it was recorded: {where} has "
            f"{count(used_up, 'connection')} for it, all used up.\n  {asked}",
            "Record again, or add repeat=True to reuse the recorded ones.",
        )
    form = masker.apply(canonical(with_frames(request, [])))
    candidates = [
        Candidate(f"call {one.places.start + 1}", masker.apply(canonical(one.handshake)), False) for one in recorded
    ]
    paragraphs = [f"This {_noun(request)} has no recording in {where}.\n  {asked}"]
    if candidate := nearest(form, candidates):
        lines, advice = describe_differences(differences_from(candidate.form, form), candidate)
        paragraphs += ["\n".join(lines), *advice]
    return miss(config, *paragraphs, *side_call_advice(request))


def unknown_frame(
    conversation: Conversation, position: Position, sent: Any, masker: Masker, config: RecorderConfig
) -> CassetteMiss:
    """`sent` is already redacted."""
    expected = conversation.next_frame(position)
    if isinstance(sent, Audio):
        paragraphs = [_other_audio(conversation, position, sent, masker)]
    elif expected is None:
        paragraphs = [f"The recorded client sent nothing more. This one sent:\n  {_brief(sent)}"]
    else:
        old, new = (_form(conversation, frame, masker) for frame in (expected.value, sent))
        found = differences_from(old, new)
        label = f"client frame {position.frames + 1}, in call {conversation.places.start + expected.turn + 1}"
        lines, advice = describe_differences(found, Candidate(label, old, False))
        if conversation.is_misplaced(expected, position):
            lines.append(f"  bytes of audio before it: [-{expected.audio_before:,}-] {{+{position.audio:,}+}}")
        paragraphs = ["\n".join(lines), *advice]
    return _miss(f"This {_frame_noun(conversation)} has no recording in", conversation, paragraphs, config)


def _form(conversation: Conversation, frame: Any, masker: Masker) -> Canonical:
    form = masker.apply(canonical(with_frames(conversation.handshake, [frame])))
    return Canonical({}, next(iter(form.body.get(FRAMES, ())), None), form.keeps_schema_order)


def _other_audio(conversation: Conversation, position: Position, sent: Audio, masker: Masker) -> str:
    end = conversation.most_audio[position.frames]
    recorded = conversation.audio[position.audio : end][: len(sent.content)]
    if recorded and (envelope := conversation.envelope_at(position)) != sent.envelope:
        old, new = (_form(conversation, frame, masker) for frame in (envelope, sent.envelope))
        return "\n".join(describe_differences(differences_from(old, new), Candidate("its audio", old, False))[0])
    same = len(commonprefix([recorded, sent.content]))
    if same < len(recorded):
        was, now = (content[same : same + 8].hex(" ") for content in (recorded, sent.content))
        return (
            f"The audio is another clip. [-recorded-] {{+sent+}}\n"
            f"  audio, from byte {position.audio + same:,} of {end:,}: [-{was}-] {{+{now}+}}"
        )
    expected = conversation.next_frame(position)
    then = f"\nThe next recorded frame is:\n  {_brief(expected.value)}" if expected else ""
    return (
        "There is more audio than was recorded. [-recorded-] {+sent+}\n"
        f"  bytes of audio: [-{end:,}-] {{+{position.audio + len(sent.content):,}+}}{then}"
    )


def starved(
    conversation: Conversation, position: Position, released: int, seconds: float, config: RecorderConfig
) -> CassetteMiss:
    replies, closing = conversation.replies, conversation.closing
    needed = replies[released].after if released < len(replies) else closing.after
    expected = conversation.next_frame(position)
    if expected and (needed.frames > position.frames or released == len(replies)):
        cause = f"The server said no more until the client had sent this:\n  [-{_brief(expected.value)}-]"
    else:
        cause = "The recorded client stopped here, so what the server would say next is unknown."
    if needed.audio > position.audio and not conversation.ignores_audio:
        cause = (
            "The server said no more until it had more audio. [-recorded-] {+sent+}\n"
            f"  bytes of audio: [-{needed.audio:,}-] {{+{position.audio:,}+}}"
        )
    awaited = _frame_noun(conversation)
    headline = f"The client waited {seconds:.1f} s, and sent nothing, for a {awaited} that does not follow in"
    return _miss(headline, conversation, [cause], config)


def _miss(headline: str, conversation: Conversation, paragraphs: list[str], config: RecorderConfig) -> CassetteMiss:
    opening = f"{headline} {printable(config.shown_path)}.\n  {describe_request(conversation.turns[0].request)}"
    # Only pytest can run a test again, and so record a connection anew in mode `missing`.
    mode = Mode.MISSING if config.attempt.is_in_body and not config.mode.sends else Mode.RECORD
    return miss(config, opening, *paragraphs, *([_NO_MIXING] if config.mode.sends else []), mode=mode)


def _noun(request: Request) -> str:
    return "gRPC stream" if is_grpc(request.url) else "WebSocket"


def _frame_noun(conversation: Conversation) -> str:
    return "gRPC message" if is_grpc(conversation.handshake.url) else "WebSocket frame"


def _brief(frame: Any) -> str:
    return printable(shorten(value_text(frame), _LONGEST_FRAME))
