"""Ollama's native API: chat, generate and embed."""

from dataclasses import replace

from llmcassette.providers.answer import Answer
from llmcassette.providers.apis import openai
from llmcassette.providers.endpoint import Endpoint, has_any, has_messages
from llmcassette.providers.json_lookup import Json, number_at, object_at, text_at
from llmcassette.providers.prompt import Prompt, any_object, each_as_message, messages_of


def _read_prompt(body: Json) -> Prompt:
    chat = openai.read_prompt(body)
    messages = [
        *messages_of("system", [text_at(body, "system")]),
        *chat.messages,
        *openai.read_message({"role": "user", "content": body.get("prompt"), "images": body.get("images")}),
        *each_as_message(body.get("input")),
    ]
    return Prompt(
        messages, chat.tools, any_object() if body.get("format") == "json" else object_at(body, "format") or None
    )


def _read_payload(payload: Json, answer: Answer) -> None:
    stop_word = text_at(payload, "done_reason") or ("stop" if payload.get("done") else "")
    answer.note(model=text_at(payload, "model"), stop_word=stop_word)
    answer.text.append(text_at(payload, "response"))
    openai.read_whole_message(object_at(payload, "message"), answer)
    answer.count(input=number_at(payload, "prompt_eval_count"), output=number_at(payload, "eval_count"))


_CHAT = Endpoint(
    operation="ollama.chat",
    provider="ollama",
    path="/api/chat",
    accepts=has_messages,
    read_prompt=_read_prompt,
    read_payload=_read_payload,
    defaults={"stream": True, "raw": False},
    identity_fields=frozenset({"keep_alive"}),
)

ENDPOINTS = [
    _CHAT,
    replace(_CHAT, operation="ollama.generate", path="/api/generate", accepts=has_any("prompt")),
    replace(_CHAT, operation="ollama.embed", path="/api/embed", accepts=has_any("input"), defaults={}),
    replace(_CHAT, operation="ollama.embeddings", path="/api/embeddings", accepts=has_any("prompt"), defaults={}),
]
