"""The OpenAI-style endpoints that are not conversations: embeddings, moderation, images, audio, video and OCR."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from llmcassette.providers.answer import Answer
from llmcassette.providers.apis import openai_chat
from llmcassette.providers.endpoint import NOT_STREAMED, Endpoint, has_any
from llmcassette.providers.json_lookup import Json, items_at, object_at, objects_at, text_at
from llmcassette.providers.prompt import Prompt, each_as_message, join_lines, part_text, turn

_UPLOAD_TAGS = {"image": "[image]", "image[]": "[image]", "images": "[image]", "file": "[audio]", "file_url": "[audio]"}


def _read_inputs(body: Json) -> Prompt:
    return Prompt(each_as_message(body.get("input")))


def _read_classified(body: Json) -> Prompt:
    chats = [chat for chat in objects_at(body, "input") if "messages" in chat]
    messages = [message for chat in chats for message in openai_chat.read_prompt(chat).messages]
    return Prompt(messages) if chats else _read_inputs(body)


def _read_media_prompt(body: Json) -> Prompt:
    uploads = [tag for name, tag in _UPLOAD_TAGS.items() for _ in items_at(body, name)]
    return Prompt(turn("user", [text_at(body, "prompt"), *uploads, part_text(body.get("document"))]))


def _read_speech_prompt(body: Json) -> Prompt:
    return Prompt(turn("system", [text_at(body, "instructions")]) + each_as_message(body.get("input")))


def read_payload(payload: Json, answer: Answer) -> None:
    answer.note(model=text_at(payload, "model"))
    openai_chat.read_usage(object_at(payload, "usage"), answer)
    if payload.get("object") == "video":
        answer.kept_ids.add(text_at(payload, "id"))
    if payload.get("type") == "transcript.text.delta":
        answer.text.append(text_at(payload, "delta"))
    elif payload.get("type") in (None, "transcript.text.done", "transcription.done"):
        pages = join_lines(
            text_at(page, "markdown") or text_at(page, "markdown", "content")  # Mistral's, or Cohere's
            for page in objects_at(payload, "pages")
        )
        answer.text[:] = [text_at(payload, "text") or pages]


def _task(
    name: str,
    path: str,
    accepts: Callable[[Json], bool],
    read_prompt: Callable[[Json], Prompt],
    defaults: Mapping[str, Any] = NOT_STREAMED,
) -> Endpoint:
    return Endpoint(
        operation=f"openai.{name}",
        provider="openai",
        path=openai_chat.AZURE_DEPLOYMENT + path,
        accepts=accepts,
        read_prompt=read_prompt,
        read_payload=read_payload,
        defaults=defaults,
        identity_fields=openai_chat.IDENTITY_FIELDS,
    )


ENDPOINTS = [
    _task("embeddings", "/embeddings", has_any("input"), _read_inputs, {"encoding_format": "float"}),
    _task("moderations", "(?:/(?P<kind>chat))?/moderations", has_any("input"), _read_inputs),
    replace(
        _task("classifications", "(?:/(?P<kind>chat))?/classifications", has_any("input"), _read_classified),
        operation="mistral.classifications",
        provider="mistral",
    ),
    replace(
        _task(
            "images",
            "/images/(?P<method>generations|edits|variations)",
            has_any("prompt", "image"),
            _read_media_prompt,
            {"stream": False, "n": 1},
        ),
        kept_id_header="x-request-id",  # a later edit quotes it as `previous_request_id`
    ),
    _task("videos", "/videos", has_any("prompt"), _read_media_prompt),
    _task("ocr", "/ocr", has_any("document"), _read_media_prompt),
    _task("speech", "/audio/speech", has_any("input"), _read_speech_prompt),
    replace(
        _task(
            "audio",
            "/audio/(?P<method>transcriptions|translations)",
            has_any("file", "file_url", "file_id", "url"),
            _read_media_prompt,
        ),
        answers_in_plain_text=True,
    ),
]
