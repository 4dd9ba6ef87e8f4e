"""OpenAI's WebSockets: Realtime, Live, and Responses."""

from typing import Any

from llmcassette.base.websockets import FRAMES, SETTINGS
from llmcassette.providers.answer import Answer
from llmcassette.providers.apis import openai, openai_responses
from llmcassette.providers.endpoint import SocketEndpoint, is_of_type
from llmcassette.providers.json_lookup import Json, items_at, number_at, object_at, objects_at, text_at
from llmcassette.providers.prompt import Prompt

_TEXT_DELTAS = ("output_text.delta", "output_audio_transcript.delta", "text.delta", "audio_transcript.delta")
_STOP_WORDS = {"in_progress": "", "turn_detected": "cancelled", "client_cancelled": "cancelled"}
_ends_response = is_of_type("response.completed", "response.incomplete", "response.failed", "error")


def _frames(body: Json) -> list[Json]:
    return objects_at(body, SETTINGS) + objects_at(body, FRAMES)


def _read_model(body: Json) -> str:
    models = (text_at(frame, "model") or text_at(frame, "session", "model") for frame in reversed(_frames(body)))
    return next(filter(None, models), "")


def _realtime_settings(frame: Json) -> set[str]:
    names = {*object_at(frame, "session"), *object_at(frame, "session", "audio", "input")}
    return names & {"model", "instructions", "tools", "transcription", "input_audio_transcription"}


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
    frames = list(filter(is_of_type("response.steer", "response.create"), objects_at(body, FRAMES)))
    items = [item for frame in frames for item in items_at(frame, "input")]
    return openai_responses.read_prompt(next(filter(is_of_type("response.create"), frames), {}) | {"input": items})


def _reply_id(frame: Json) -> str:
    if frame.get("type") == "response.steer":
        return text_at(frame, "previous_response_id")
    return text_at(frame, "response", "id") or text_at(frame, "response_id")


def _read_live_prompt(body: Json) -> Prompt:
    settings: Json = {}
    for frame in _frames(body):
        settings |= object_at(frame, "session")
    items: list[Any] = []
    for frame in objects_at(body, FRAMES):
        if frame.get("type") == "session.input_audio.append":
            items.append({"role": "user", "content": "[audio]"})
        elif text := text_at(frame, "content"):  # instructions, thoughts or commentary that the application adds
            items.append({"role": "developer", "content": text})
        items += objects_at(frame, "session", "input") + objects_at(frame, "item")
    tools = items_at(settings, "delegation", "responses", "tools")
    return openai_responses.read_prompt({"instructions": settings.get("instructions"), "input": items, "tools": tools})


def _read_live_payload(payload: Json, answer: Answer) -> None:
    """A session is billed by the second. The tokens that it reports are another model's, so none are counted."""
    answer.note(model=text_at(payload, "session", "model"))
    if payload.get("type") == "session.output_transcript.delta":
        answer.text.append(text_at(payload, "delta"))
    elif text_at(payload, "event", "type") == "response.output_item.done":
        openai_responses.read_payload(object_at(payload, "event"), answer)
    elif _ends_live_answer(payload):
        answer.note(stop_word="stop")


def _ends_live_answer(frame: Json) -> bool:
    """Live marks no turns, so one lasts until the user speaks again, or until work that it delegated is done."""
    is_over = frame.get("type") in ("session.input_transcript.delta", "session.closed")
    return is_over or _ends_response(object_at(frame, "event"))


ENDPOINTS = [
    SocketEndpoint(
        operation="openai.realtime",
        provider="openai",
        # An application may have a `/realtime` of its own, so the version or a model must show that this is not it.
        path=r"/(?:v\d+|openai)/realtime(?:/translations)?(?:\?|$)|/realtime\?(?:.*&)?(?:model|call_id)=",
        read_model=_read_model,
        read_prompt=_read_realtime_prompt,
        read_payload=_read_realtime_payload,
        audio_path=lambda frame: ("audio",) if text_at(frame, "type").endswith("input_audio_buffer.append") else (),
        asks=is_of_type("response.create"),
        cuts_audio=is_of_type("input_audio_buffer.commit", "input_audio_buffer.clear"),
        settings_in=_realtime_settings,
        echoed_fields=("event_id", "audio_end_ms"),
        reply_id_in=_reply_id,
        is_greeting=is_of_type("session.created", "session.updated", "conversation.created"),
        is_answer=is_of_type("response.created", "response.done"),
        ends_turn=is_of_type("response.done"),
        is_readable=is_of_type("response.done", "error", "conversation.item.input_audio_transcription.completed"),
        is_chatter=is_of_type("rate_limits.updated"),
    ),
    SocketEndpoint(
        operation="openai.live",
        provider="openai",
        path=r"/live/sessions(?:/[^/?]+/(?:attach|fork))?(?:\?|$)",
        read_model=_read_model,
        read_prompt=_read_live_prompt,
        read_payload=_read_live_payload,
        reports_tokens=False,
        audio_path=lambda frame: ("audio",) if frame.get("type") == "session.input_audio.append" else (),
        cuts_audio=is_of_type("session.input_audio.mute", "session.input_audio.unmute"),
        settings_in=lambda frame: object_at(frame, "session").keys() & {"model", "instructions", "delegation"},
        echoed_fields=("event_id",),
        is_greeting=is_of_type("session.started", "session.updated"),
        is_answer=is_of_type("session.output_transcript.delta", "response.event"),
        ends_answer=_ends_live_answer,
        is_chatter=is_of_type("session.usage.updated"),
    ),
    SocketEndpoint(
        operation="openai.responses.socket",
        provider="openai",
        path=r"/responses(?:\?|$)",
        read_model=_read_model,
        read_prompt=_read_responses_prompt,
        read_payload=openai_responses.read_payload,
        identity_fields=openai.IDENTITY_FIELDS,
        asks=is_of_type("response.create"),
        echoed_fields=("event_id",),
        lane_of=lambda frame: text_at(frame, "stream_id"),
        reply_id_in=_reply_id,
        is_answer=lambda frame: "response" in frame or frame.get("type") == "error",
        ends_turn=_ends_response,
    ),
]
