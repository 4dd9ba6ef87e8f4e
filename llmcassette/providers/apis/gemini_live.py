"""Gemini Live, on the Gemini API and on Vertex."""

from llmcassette.base.paths import JsonPath
from llmcassette.base.turns import FRAMES, SETTINGS
from llmcassette.providers.answer import Answer
from llmcassette.providers.apis import gemini
from llmcassette.providers.apis.gemini import field_of
from llmcassette.providers.endpoint import SocketEndpoint, has_any
from llmcassette.providers.json_lookup import Json, items_at, object_at, objects_at, text_at, value_at
from llmcassette.providers.prompt import Prompt

# Live's names for what the rest of the API, and the price list, call otherwise.
_USAGE_NAMES = {"responseTokenCount": "candidatesTokenCount", "responseTokensDetails": "candidatesTokensDetails"}


def usual_usage(usage: Json) -> Json:
    return {_USAGE_NAMES.get(name, name): value for name, value in usage.items()}


def _setup(body: Json) -> Json:
    frames = objects_at(body, SETTINGS) + objects_at(body, FRAMES)
    return next((object_at(frame, "setup") for frame in frames if "setup" in frame), {})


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


SOCKETS = [
    SocketEndpoint(
        operation="gemini.live",
        provider="google",
        path=r"[./]BidiGenerateContent\w*(?:\?|$)",
        read_model=lambda body: text_at(_setup(body), "model").rpartition("models/")[2],
        read_prompt=_read_prompt,
        read_payload=_read_payload,
        audio_path=_audio_path,
        cuts_audio=_cuts_audio,
        settings_in=lambda frame: frame.keys() & {"setup"},
        is_greeting=has_any("setupComplete", "sessionResumptionUpdate"),
        is_answer=_is_answer,
        ends_turn=_ends_turn,
        is_chatter=has_any("sessionResumptionUpdate"),
    )
]
