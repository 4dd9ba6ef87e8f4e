"""What in a provider's request cannot change the answer, and so stays out of its key.

Stored keys are checked by the rules of their own key version, so a released version's rules never change.
"""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeAlias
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


# Key version 3: the ways in which one SDK or framework spells what another leaves out.

_Places: TypeAlias = dict[str, "_Places"]


def _places(paths: str) -> _Places:
    """A tree of field names, each also in camel case, since Google's APIs take both."""
    tree: _Places = {}
    for path in paths.split():
        node = tree
        for name in path.split("."):
            below = node.setdefault(name, {})
            node[re.sub(r"_(\w)", lambda found: found[1].upper(), name)] = below
            node = below
    return tree


# The objects that are an API's own, and where a null says no more than a missing field. They are listed, and not all
# that is not the user's, because a null elsewhere can be an order: it turns off Realtime's `turn_detection`, and
# stops one of Anthropic's `fallbacks` from inheriting a setting.
_CONTENT = _places("image_url input_audio file source citations annotations content.source content.citations")
_MESSAGE = _places("tool_calls.function function_call audio reasoning_details thinking_blocks") | {"content": _CONTENT}
_ITEM = _places("summary action") | {"content": _CONTENT, "output": _CONTENT}
_GEMINI_CONTENT = _places("parts.function_call parts.function_response parts.inline_data parts.file_data")
_REQUEST = _places(
    """
    tools.function tools.user_location tools.function_declarations functions tool_choice.function
    tool_config.function_calling_config response_format.json_schema text.format output_config.format output_format
    stream_options reasoning thinking system generation_config.thinking_config safety_settings inference_config
    options chat_history.tool_calls
    """
) | {"messages": _MESSAGE, "contents": _GEMINI_CONTENT, "system_instruction": _GEMINI_CONTENT}
_REQUEST["systemInstruction"] = _GEMINI_CONTENT
_REQUEST_WITH_ITEMS = _REQUEST | {"input": _ITEM, "inputs": _ITEM}  # other APIs take any JSON under these names
_PLACES_BY_OPERATION = {
    "": {"requests": {"params": _REQUEST}},  # a batch
    "openai.responses": _REQUEST_WITH_ITEMS,
    "openai.responses.socket": _REQUEST_WITH_ITEMS,
    "gemini.interactions": _REQUEST_WITH_ITEMS,
    "mistral.conversations": _REQUEST_WITH_ITEMS,
    "mistral.conversations.append": _REQUEST_WITH_ITEMS,
    "openai.realtime": {"item": _ITEM},
    "gemini.live": {name: {"turns": _GEMINI_CONTENT} for name in ("client_content", "clientContent")},
}
# By the field that holds an object, those of its fields that mean nothing with this value.
_SPELLED_DEFAULTS: dict[str, Json] = {
    "": {"generationConfig": {}, "generation_config": {}, "inferenceConfig": {}, "options": {}, "include": []},
    "messages": {"annotations": [], "prefix": False},
    "content": {"annotations": [], "logprobs": [], "is_error": False},
}
# Some servers take a tool's raw result, or a bare schema, where others take an object of their own.
_MAYBE_USERS = frozenset({"content", "output", "json_schema", "response_format"})
_HOLDERS_OF_ARGUMENTS = frozenset({"function", "function_call", "input", "inputs", "item"})
_compact = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False, check_circular=False).encode


def drop_spellings(normal: Any, operation: str) -> None:
    """Changes what `normal_body` or `normal_frame` gave. `operation` is the endpoint's, or empty if there is none."""
    if type(normal) is dict:
        if operation == "openai.responses.socket":  # such a frame is a whole request
            _drop_nulls(normal)
        _drop_below(normal, _PLACES_BY_OPERATION.get(operation, _REQUEST))
        if operation:
            _drop_defaults(normal, _SPELLED_DEFAULTS[""])


def _drop_below(parent: Json, places: _Places) -> None:
    for holder, child in parent.items():
        if type(child) is str or holder not in places:
            continue
        below, defaults = places[holder], _SPELLED_DEFAULTS.get(holder)
        may_be_users, may_have_arguments = holder in _MAYBE_USERS, holder in _HOLDERS_OF_ARGUMENTS
        for block in child if type(child) is list else (child,):
            if type(block) is not dict or (may_be_users and not _is_the_apis(block, holder)):
                continue
            if None in block.values():
                _drop_nulls(block)
            if defaults and not defaults.keys().isdisjoint(block):
                _drop_defaults(block, defaults)
            if may_have_arguments and type(block.get("arguments")) is str:
                block["arguments"] = _without_spacing(block["arguments"])
            if holder in ("input", "tools") and _has_implied_type(block, holder):
                del block["type"]
            if below:
                _drop_below(block, below)


def _is_the_apis(block: Json, holder: str) -> bool:
    if holder == "response_format":
        return block.get("type") in ("json_schema", "json_object", "text")
    return ("name" in block and "schema" in block) if holder == "json_schema" else "type" in block


def _has_implied_type(block: Json, holder: str) -> bool:
    if holder == "input":
        return block.get("type") == "message" and "role" in block
    return block.get("type") == "custom" and "input_schema" in block  # Anthropic's


def _drop_nulls(block: Json) -> None:
    for name in [name for name, value in block.items() if value is None]:
        del block[name]


def _drop_defaults(block: Json, defaults: Json) -> None:
    for name, default in defaults.items():
        if type(block.get(name)) is type(default) and block[name] == default:
            del block[name]


@lru_cache(maxsize=1024)  # each request of a conversation repeats all the earlier calls
def _without_spacing(arguments: str) -> str:
    """A framework parses a tool call's arguments, and writes them its own way. The order of their fields stays."""
    try:
        return _compact(json.loads(arguments))
    except (ValueError, RecursionError):
        return arguments
