"""Typed questions about an input: the Decisions APIs of OpenAI and Gemini, and Ollama's System One."""

from dataclasses import replace

from llmcassette.providers.answer import Answer
from llmcassette.providers.apis import gemini, openai, openai_responses
from llmcassette.providers.endpoint import Endpoint
from llmcassette.providers.json_lookup import Json, as_text, items_at, object_at, objects_at, text_at, value_at
from llmcassette.providers.prompt import Prompt, content_text, messages_of

# An answer has one of these, depending on the type of its question.
_VERDICT_FIELDS = ("choice", "score", "probability", "noul")


def _by_name(holder: Json, field: str) -> Json:
    """OpenAI lists questions and answers, with optional names. The others map names to them."""
    if isinstance(holder.get(field), dict):
        return object_at(holder, field)
    return {text_at(one, "name") or str(index): one for index, one in enumerate(objects_at(holder, field))}


def _with_questions(subject: Prompt, body: Json) -> Prompt:
    instructions = (value_at(question, "instructions") for question in _by_name(body, "questions").values())
    questions = [
        message for one in instructions for message in messages_of("system", [content_text(one) or as_text(one)])
    ]
    return Prompt(questions + subject.messages)


def _read_state(body: Json) -> Prompt:
    return Prompt(messages_of("user", [as_text(body.get("state")), *("[image]" for _ in items_at(body, "images"))]))


def _read_payload(payload: Json, answer: Answer) -> None:
    answer.note(model=text_at(payload, "model"))
    answers = _by_name(payload, "answers")
    verdicts = {
        name: next((one[field] for field in _VERDICT_FIELDS if field in object_at(one)), None)
        for name, one in answers.items()
    }
    answer.text.append(as_text(verdicts or None))
    if any(text_at(one, "type") == "refusal" for one in answers.values()):
        answer.refusal.append("refusal")
    if blocked := text_at(payload, "prompt_feedback", "block_reason"):
        answer.note(stop_word="content_filter")
        answer.refusal.append(text_at(payload, "prompt_feedback", "block_reason_message") or blocked)
    openai.read_usage(object_at(payload, "usage"), answer)
    gemini.read_interaction_usage(object_at(payload, "usage"), answer)


def _maps_questions(body: Json) -> bool:
    return isinstance(body.get("questions"), dict)


_OPENAI = Endpoint(
    operation="openai.decisions",
    provider="openai",
    path=openai.AZURE_DEPLOYMENT + "/decisions",
    accepts=lambda body: isinstance(body.get("questions"), list),
    read_prompt=lambda body: _with_questions(openai_responses.read_prompt(body), body),
    read_payload=_read_payload,
    identity_fields=openai.IDENTITY_FIELDS,
)

ENDPOINTS = [
    _OPENAI,
    Endpoint(
        operation="gemini.decisions",
        provider="google",
        path=gemini.VERSION_AND_PROJECT + "/decisions",
        accepts=_maps_questions,
        read_prompt=lambda body: _with_questions(gemini.read_interaction_prompt(body), body),
        read_payload=_read_payload,
    ),
    replace(
        _OPENAI,
        operation="ollama.systemone",
        provider="ollama",
        path="/v1/systemone",
        accepts=_maps_questions,
        read_prompt=lambda body: _with_questions(_read_state(body), body),
        identity_fields=frozenset({"keep_alive"}),
    ),
]
