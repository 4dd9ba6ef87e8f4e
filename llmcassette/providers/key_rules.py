"""What in a provider's request cannot change the answer, and so stays out of its key.

Stored keys are checked by the rules of their own key version, so a released version's rules never change.
"""

import re
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

from llmcassette.base.exchange import KEY_VERSION, Form
from llmcassette.providers.endpoint import Endpoint
from llmcassette.providers.fields import MAYBE_USER_DATA, holds_user_data
from llmcassette.providers.json_lookup import Json, text_at, value_at

_CALL_ID_FIELDS = frozenset({"id", "call_id", "tool_call_id", "tool_use_id", "toolUseId"})
_CALL_HOLDERS = frozenset({"tool_calls", "functionCall", "function_call", "toolUse"})
# Servers that host many models may pick one by the path, whatever the body says.
_DEPLOYMENT = re.compile(r"/(?:models?|[\w-]*endpoints)/(.+?)(?:/openai)?(?:/v\d\w*)?/(?:chat/completions|\w+)$")
_ARN_FIELD_ENDINGS = ("Arn", "Id", "Identifier", "Model", "lambda", "Lambda")
_ARN_PLACE = re.compile(r"^(arn:[^:]*:[^:]*):[^:]*:[^:]*:")
_BEDROCK_ARN_PLACE = re.compile(r"(?<=/)(arn:[^:/]*:bedrock):[^:/]*:[^:/]*:")
_GOOGLE_PROJECT = re.compile(r"^projects/[^/]+/locations/[^/]+/")

# The top-level fields that key version 1 left out, and the operations that it left them out for.
_VERSION_1_OPERATIONS = {
    "user metadata safety_identifier prompt_cache_key prompt_cache_retention prompt_cache_options": (
        "openai.chat openai.completions openai.responses mistral.agent"
    ),
    "user": "openai.embeddings openai.moderations openai.images openai.videos openai.ocr openai.speech openai.audio",
    "metadata cache_control": "anthropic.messages anthropic.vertex anthropic.vertex.count_tokens anthropic.complete",
    "requestMetadata": "bedrock.converse bedrock.converse-stream",
    "metadata": "bedrock.invoke bedrock.invoke-with-response-stream",
    "labels": "gemini",
    "labels cache_control": "gemini.interactions",
    "keep_alive": "ollama.chat ollama.generate ollama.embed ollama.embeddings",
    "": "bedrock.count-tokens cohere.chat.v1 cohere.chat.v2 cohere.generate cohere.embed cohere.tokenize cohere.rerank",
}
_VERSION_1_FIELDS = {
    operation: frozenset(fields.split())
    for fields, operations in _VERSION_1_OPERATIONS.items()
    for operation in operations.split()
}


def identity_fields(endpoint: Endpoint, operation: str, key_version: int) -> frozenset[str] | None:
    """The top-level fields that say who asks, or how to cache. None if that version took this for ordinary HTTP."""
    if key_version > 1:
        return endpoint.identity_fields
    # Converse and Invoke are both `bedrock`, and only their full operation tells them apart.
    return _VERSION_1_FIELDS.get(endpoint.operation, _VERSION_1_FIELDS.get(operation))


def deployment_in(path: str) -> str | None:
    found = _DEPLOYMENT.search(path)
    return unquote(found[1]) if found else None


def arn_without_account(value: str) -> str:
    """Without its region too. Any other text is given back as it is."""
    return _ARN_PLACE.sub(r"\1:::", value)


def url_without_account(url: str) -> str:
    return _BEDROCK_ARN_PLACE.sub(r"\1:::", url)


def loading_fields(sent: Any, normal: Json) -> Json:
    """What counts after all: without a prompt, Ollama only loads the model, or unloads it if `keep_alive` is zero."""
    keep_alive = value_at(sent, "keep_alive")
    if keep_alive is None or any(map(normal.get, ("messages", "prompt", "input", "questions"))):
        return {}
    return {"keep_alive": keep_alive}


def normal_body(body: Any, *, is_users: bool, key_version: int = KEY_VERSION) -> Any:
    """A copy without cache hints, with whole floats as integers and tool-call ids numbered in order.

    `is_users` marks the user's own data, such as a tool's arguments, where no field name has a special meaning.
    """
    return _Normalizer(_drop_version_2_noise if key_version > 1 else None).walk(body, is_users)


def normal_frame(frame: Any, *, is_users: bool) -> Any:
    """The same for a WebSocket's frame."""
    frame = normal_body(frame, is_users=is_users)
    if not is_users and (model := text_at(frame, "setup", "model")):
        frame["setup"]["model"] = _GOOGLE_PROJECT.sub("", model)
    return frame


class _Normalizer:
    def __init__(self, tidy: Callable[[dict[str, Any], str], None] | None) -> None:
        self._tidy = tidy  # called with each copied object that is not the user's, and the field that holds it
        self._call_numbers: dict[str, str] = {}

    def walk(self, value: Any, is_users: bool, holder: str = "") -> Any:
        kind = type(value)
        if kind is list:
            return [
                item if type(item) is str else self.walk(item, is_users, holder)
                for item in value
                if is_users or not (type(item) is dict and "cachePoint" in item)
            ]
        if kind is not dict and kind is not Form:
            return int(value) if kind is float and value.is_integer() else value
        copy = dict(value)
        for name, child in value.items():
            if type(child) is str:
                if name in _CALL_ID_FIELDS and not is_users:
                    copy[name] = self._call_id(value, name, holder)
            elif name == "cache_control" and not is_users:
                del copy[name]
            elif type(child) is not int:
                copy[name] = self.walk(
                    child, is_users or (name in MAYBE_USER_DATA and holds_user_data(value, name)), name
                )
        if self._tidy and not is_users:
            self._tidy(copy, holder)
        return copy

    def _call_id(self, block: dict[str, Any], name: str, holder: str) -> str:
        spelling: str = block[name]
        kind = str(block.get("type"))
        is_call = holder in _CALL_HOLDERS or (
            kind.endswith("tool_use") if name == "id" else name == "call_id" and kind.endswith("_call")
        )
        if is_call and spelling not in self._call_numbers:
            self._call_numbers[spelling] = f"<tool call {len(self._call_numbers) + 1}>"
        return self._call_numbers.get(spelling, spelling)


def _drop_version_2_noise(block: dict[str, Any], holder: str) -> None:
    """Removes further cache hints from one object of a body, and the region and account from its ARNs."""
    block.pop("prompt_cache_breakpoint", None)
    if holder == "tools":
        block.pop("caching", None)  # of Anthropic's advisor tool
    if type(block.get("prompt_cache_options")) is dict:
        # The other options do change the response: `prewarm` asks for no output, for example.
        options = block.pop("prompt_cache_options")
        if options := {name: one for name, one in options.items() if one and name not in ("mode", "ttl")}:
            block["prompt_cache_options"] = options
    for name, child in block.items():
        # The field's name is checked because an ARN in a prompt's text is part of the question.
        if type(child) is str and child.startswith("arn:") and name.endswith(_ARN_FIELD_ENDINGS):
            block[name] = arn_without_account(child)
