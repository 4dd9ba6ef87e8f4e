"""OpenAI's WebSockets: Realtime, and Responses."""

from collections.abc import Callable
from typing import Any

from llmcassette.base.turns import FRAMES, SETTINGS
from llmcassette.providers.answer import Answer
from llmcassette.providers.apis import openai_chat, openai_responses
from llmcassette.providers.endpoint import SocketEndpoint
from llmcassette.providers.json_lookup import Json, number_at, object_at, objects_at, text_at
from llmcassette.providers.prompt import Prompt

_TEXT_DELTAS = ("output_text.delta", "output_audio_transcript.delta", "text.delta", "audio_transcript.delta")
_STOP_WORDS = {"in_progress": "", "turn_detected": "cancelled", "client_cancelled": "cancelled"}


def _is(*kinds: str) -> Callable[[Json], bool]:
    return lambda frame: frame.get("type") in kinds


def _frames(body: Json) -> list[Json]:
    return objects_at(body, SETTINGS) + objects_at(body, FRAMES)


def _read_model(body: Json) -> str:
    models = (text_at(frame, "model") or text_at(frame, "session", "model") for frame in reversed(_frames(body)))
    return next(filter(None, models), "")


def _read_realtime_prompt(body: Json) -> Prompt:
    settings: Json = {}
    items: list[Any] = []
    for frame in _frames(body):
        settings |= object_at(frame, "session") | object_at(frame, "response")
        if frame.get("type") == "input_audio_buffer.append":
            items.append({"role": "user", "content": "[audio]"})
        items += objects_at(frame, "item") + objects_at(frame, "response", "input")
    return openai_responses.read_prompt(settings | {"input": items})


def _read_realtime_payload(payload: Json, answer: Answer) -> None:
    kind, response = text_at(payload, "type"), object_at(payload, "response")
    answer.note(model=text_at(payload, "session", "model"))
    if kind.removeprefix("response.") in _TEXT_DELTAS:
        answer.text.append(text_at(payload, "delta"))
    elif kind.startswith(("response.output_item.", "response.function_call_arguments.")):
        openai_responses.read_payload(payload, answer)
    elif kind == "response.done":
        status = text_at(response, "status_details", "reason") or text_at(response, "status")
        openai_responses.read_payload(payload, answer)
        for item in objects_at(response, "output"):
            answer.text += (text_at(part, "transcript") for part in objects_at(item, "content"))
        answer.note(stop_word=_STOP_WORDS.get(status, status))
        answer.count(cache_read=number_at(response, "usage", "input_token_details", "cached_tokens"))


def _read_responses_prompt(body: Json) -> Prompt:
    return openai_responses.read_prompt(next(filter(_is("response.create"), objects_at(body, FRAMES)), {}))


SOCKETS = [
    SocketEndpoint(
        operation="openai.realtime",
        provider="openai",
        # An application may have a `/realtime` of its own, so the version or a model must show that this is not it.
        path=r"/(?:v\d+|openai)/realtime(?:/translations)?(?:\?|$)|/realtime\?(?:.*&)?(?:model|call_id)=",
        read_model=_read_model,
        read_prompt=_read_realtime_prompt,
        read_payload=_read_realtime_payload,
        audio_path=lambda frame: ("audio",) if text_at(frame, "type").endswith("input_audio_buffer.append") else (),
        asks=_is("response.create"),
        cuts_audio=_is("input_audio_buffer.commit", "input_audio_buffer.clear"),
        settings_in=lambda frame: object_at(frame, "session").keys() & {"model", "instructions", "tools"},
        echoed_fields=("event_id", "audio_end_ms"),
        is_greeting=_is("session.created", "session.updated", "conversation.created"),
        is_answer=_is("response.created", "response.done"),
        ends_turn=_is("response.done"),
        is_readable=_is("response.done", "error", "conversation.item.input_audio_transcription.completed"),
        is_chatter=_is("rate_limits.updated"),
    ),
    SocketEndpoint(
        operation="openai.responses.socket",
        provider="openai",
        path=r"/responses(?:\?|$)",
        read_model=_read_model,
        read_prompt=_read_responses_prompt,
        read_payload=openai_responses.read_payload,
        identity_fields=openai_chat.IDENTITY_FIELDS,
        asks=_is("response.create"),
        echoed_fields=("event_id",),
        is_answer=lambda frame: "response" in frame or frame.get("type") == "error",
        ends_turn=_is("response.completed", "response.incomplete", "response.failed", "error"),
    ),
]
