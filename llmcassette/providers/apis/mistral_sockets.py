"""Mistral's WebSockets, which turn speech into text and text into speech."""

from llmcassette.base.turns import FRAMES
from llmcassette.providers.answer import Answer
from llmcassette.providers.apis import openai_chat
from llmcassette.providers.endpoint import SocketEndpoint, is_of_type
from llmcassette.providers.json_lookup import Json, object_at, objects_at, text_at
from llmcassette.providers.prompt import Prompt, turn

_is_audio = is_of_type("input_audio.append")
_is_done = is_of_type("transcription.done", "speech.audio.done")


def _read_prompt(body: Json) -> Prompt:
    pieces = ("[audio]" if _is_audio(frame) else text_at(frame, "text") for frame in objects_at(body, FRAMES))
    return Prompt(turn("user", ["".join(pieces)]))


def _read_payload(payload: Json, answer: Answer) -> None:
    answer.note(model=text_at(payload, "session", "model"))
    if _is_done(payload):
        answer.start_over()
        answer.note(stop_word="stop")
        openai_chat.read_usage(object_at(payload, "usage"), answer)
    if payload.get("type") in ("transcription.text.delta", "transcription.done"):
        answer.text.append(text_at(payload, "text"))


SOCKETS = [
    SocketEndpoint(
        operation=f"mistral.{task}.socket",
        provider="mistral",
        path=rf"/audio/{task}/realtime(?:\?|$)",
        read_prompt=_read_prompt,
        read_payload=_read_payload,
        audio_path=lambda frame: ("audio",) if _is_audio(frame) else (),
        cuts_audio=lambda frame: text_at(frame, "type").startswith("input_audio."),
        is_greeting=is_of_type("session.created", "session.updated"),
        is_answer=_is_done,  # the input goes on while the answer comes, and belongs to the same turn
        ends_turn=_is_done,
    )
    for task in ("transcriptions", "speech")
]
