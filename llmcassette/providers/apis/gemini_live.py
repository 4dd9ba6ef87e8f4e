"""Gemini's WebSockets: Live, on the Gemini API and on Vertex, its music, and live Interactions."""

from typing import Any

from llmcassette.base.paths import JsonPath
from llmcassette.base.websockets import FRAMES, SETTINGS
from llmcassette.providers.answer import Answer, tool_call
from llmcassette.providers.apis import gemini
from llmcassette.providers.apis.gemini import field_of
from llmcassette.providers.endpoint import SocketEndpoint, has_any
from llmcassette.providers.json_lookup import Json, items_at, object_at, objects_at, text_at, value_at
from llmcassette.providers.prompt import Prompt, each_as_message

# Live's names for what the rest of the API, and the price list, call otherwise.
_USAGE_NAMES = {"responseTokenCount": "candidatesTokenCount", "responseTokensDetails": "candidatesTokensDetails"}
_INTERACTION_SETTINGS = ("model", "system_instruction", "tools")
_INTERACTION_OUTPUT = ("step.start", "step.delta", "function_call", "output.audio.append")


def usual_usage(usage: Json) -> Json:
    return {_USAGE_NAMES.get(name, name): value for name, value in usage.items()}


def _setup(body: Json) -> Json:
    frames = objects_at(body, SETTINGS) + objects_at(body, FRAMES)
    return next((object_at(frame, "setup") for frame in frames if "setup" in frame), {})


def _read_model(body: Json) -> str:
    return text_at(_setup(body), "model").rpartition("models/")[2]


def _read_prompt(body: Json) -> Prompt:
    contents = []
    for frame in objects_at(body, FRAMES):
        contents += items_at(field_of(frame, "clientContent"), "turns")
        results = items_at(field_of(field_of(frame, "toolResponse"), "functionResponses"))
        live = field_of(frame, "realtimeInput")
        media = [*objects_at(live, "audio"), *objects_at(live, "video"), *items_at(field_of(live, "mediaChunks"))]
        parts = [{"functionResponse": one} for one in results] + [{"inlineData": one} for one in media]
        contents.append({"parts": [*parts, {"text": text_at(live, "text")}]})
    return gemini.read_prompt(_setup(body) | {"contents": contents})


def _read_payload(payload: Json, answer: Answer) -> None:
    content = object_at(payload, "serverContent")
    calls = [{"functionCall": call} for call in objects_at(payload, "toolCall", "functionCalls")]
    parts = [*objects_at(content, "modelTurn", "parts"), object_at(content, "outputTranscription"), *calls]
    candidate = {"content": {"parts": parts}, "groundingMetadata": content.get("groundingMetadata")}
    usage = usual_usage(object_at(payload, "usageMetadata"))
    gemini.read_payload({"candidates": [candidate], "usageMetadata": usage}, answer)
    if content.get("interrupted"):
        answer.note(stop_word="cancelled")
    elif _ends_turn(payload) and not answer.stop_word:
        answer.note(stop_word="stop")


def _audio_path(frame: Json) -> JsonPath:
    for name in frame.keys() & {"realtimeInput", "realtime_input"}:
        live = object_at(frame, name)
        if live.keys() == {"audio"}:
            return name, "audio", "data"
        chunks = items_at(field_of(live, "mediaChunks"))
        if len(live) == len(chunks) == 1 and text_at(field_of(chunks[0], "mimeType")).startswith("audio/"):
            return name, *live, 0, "data"
    return ()


def _cuts_audio(frame: Json) -> bool:
    live = field_of(frame, "realtimeInput")
    return any(field_of(live, name) is not None for name in ("activityStart", "activityEnd", "audioStreamEnd"))


def _is_answer(frame: Json) -> bool:
    content = object_at(frame, "serverContent")
    return bool("toolCall" in frame or "modelTurn" in content or text_at(content, "outputTranscription", "text"))


def _ends_turn(frame: Json) -> bool:
    return bool("toolCall" in frame or value_at(frame, "serverContent", "turnComplete"))


def _read_music_prompt(body: Json) -> Prompt:
    contents = (field_of(frame, "clientContent") for frame in objects_at(body, FRAMES))
    prompts = [prompt for content in contents for prompt in items_at(field_of(content, "weightedPrompts"))]
    return Prompt(each_as_message([text_at(prompt, "text") for prompt in prompts]))


def _events(*frames: Json) -> list[Json]:
    """A frame of an interaction is one event, or a batch of them."""
    return [event for frame in frames for event in objects_at(frame, "events") or [frame]]


def _interaction_settings(body: Json) -> Json:
    events = _events(*objects_at(body, SETTINGS), *objects_at(body, FRAMES))
    return {name: event[name] for event in events for name in _INTERACTION_SETTINGS if name in event}


def _read_interaction_prompt(body: Json) -> Prompt:
    items: list[Any] = []
    for event in _events(*objects_at(body, FRAMES)):
        if event.get("event_type") == "function_result":
            items.append(event | {"type": "function_result"})
        elif event.get("event_type") == "input.audio.append":
            items.append({"type": "audio"})
        items += items_at(event, "input") + items_at(event, "content")
    return gemini.read_interaction_prompt(_interaction_settings(body) | {"input": items})


def _read_interaction_payload(payload: Json, answer: Answer) -> None:
    for event in _events(payload):
        match text_at(event, "event_type"):
            case "step.start" | "step.delta":
                gemini.read_interaction_payload(event, answer)
            case "function_call":
                answer.add_call(tool_call(text_at(event, "name"), event.get("arguments"), text_at(event, "call_id")))
            case "output.transcript.start" if event.get("source") == "user":
                answer.users_transcripts.add(text_at(event, "transcript_id"))
            case "output.transcript.delta" if event.get("transcription_type") != "interim":
                if text_at(event, "transcript_id") not in answer.users_transcripts:
                    answer.text.append(text_at(event, "text"))
        answer.note(stop_word=answer.stop_word or _stop_word(event))
        gemini.read_interaction_usage(object_at(event, "usage"), answer)


def _stop_word(event: Json) -> str:
    """Why the model has stopped, if `event` says that it has."""
    kind = text_at(event, "event_type").removeprefix("interaction.")
    word = text_at(event, "status") if kind == "status_update" else kind if kind in ("completed", "cancelled") else ""
    return {"queued": "", "in_progress": "", "idle": "stop"}.get(word, word)


def _is_interaction_answer(frame: Json) -> bool:
    return any(event.get("event_type") in _INTERACTION_OUTPUT for event in _events(frame))


ENDPOINTS = [
    SocketEndpoint(
        operation="gemini.live",
        provider="google",
        path=r"[./]BidiGenerateContent\w*(?:\?|$)",
        read_model=_read_model,
        read_prompt=_read_prompt,
        read_payload=_read_payload,
        audio_path=_audio_path,
        cuts_audio=_cuts_audio,
        settings_in=lambda frame: frame.keys() & {"setup"},
        is_greeting=has_any("setupComplete", "sessionResumptionUpdate"),
        is_answer=_is_answer,
        ends_turn=_ends_turn,
        is_chatter=has_any("sessionResumptionUpdate"),
    ),
    SocketEndpoint(
        operation="gemini.music",
        provider="google",
        path=r"[./]BidiGenerateMusic(?:\?|$)",
        read_model=_read_model,
        read_prompt=_read_music_prompt,
        read_payload=lambda payload, answer: None,  # it is all audio
        reports_tokens=False,
        is_greeting=has_any("setupComplete"),
        is_answer=has_any("serverContent"),
    ),
    SocketEndpoint(
        operation="gemini.interactions.live",
        provider="google",
        path=r"/interactions/live(?:\?|$)",
        read_model=lambda body: text_at(_interaction_settings(body), "model"),
        read_prompt=_read_interaction_prompt,
        read_payload=_read_interaction_payload,
        audio_path=lambda frame: ("data",) if frame.get("event_type") == "input.audio.append" else (),
        cuts_audio=lambda frame: any(text_at(one, "event_type").startswith("input.audio.") for one in _events(frame)),
        settings_in=lambda frame: _interaction_settings({FRAMES: [frame]}),
        is_greeting=lambda frame: frame.get("event_type") == "interaction.connected",
        is_answer=_is_interaction_answer,
        ends_answer=lambda frame: any(map(_stop_word, _events(frame))),
    ),
]
