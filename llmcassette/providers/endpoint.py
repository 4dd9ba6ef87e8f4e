"""How a module under `apis` describes one endpoint."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from llmcassette.providers.answer import Answer
from llmcassette.providers.json_lookup import Json, text_at
from llmcassette.providers.prompt import Prompt

NOT_STREAMED: Mapping[str, Any] = {"stream": False}


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Endpoint:
    """A request is a call to this endpoint if it is a POST whose path ends in `path` and whose body passes `accepts`.

    It must also name a model or go to a known provider, unless it passes `accepts_unnamed`.
    """

    # Stored keys depend on it, so it never changes.
    operation: str
    provider: str  # who serves it, when the host does not say
    # A regular expression. A group called `model` wins over the model in the body, a group called `conversation` is
    # the id of a conversation that the server keeps, and every other group is appended to `operation`.
    path: str
    accepts: Callable[[Json], bool]
    read_prompt: Callable[[Json], Prompt]
    read_payload: Callable[[Json, Answer], None]  # called for the response body, or for each event of a stream
    accepts_unnamed: Callable[[Json], bool] = lambda body: False
    read_model: Callable[[Json], str] = lambda body: text_at(body, "model")
    address_names_model: bool = False  # with no model named, the server at that address is the model
    defaults: Mapping[str, Any] = field(default_factory=dict)
    identity_fields: frozenset[str] = frozenset()
    conversation_field: str = ""  # the body field that names a conversation kept by the server
    keeps_answer_if: str = ""  # a body field that makes the server keep the answer under its id
    kept_id_header: str = ""  # a response header with the id of something that the server keeps
    usage_headers: tuple[str, str] | None = None  # input and output token counts, for bodies that have none
    answers_in_plain_text: bool = False


def has_any(*names: str) -> Callable[[Json], bool]:
    return lambda body: not body.keys().isdisjoint(names)


def has_messages(body: Json) -> bool:
    messages = body.get("messages")
    return isinstance(messages, list) and (not messages or (isinstance(messages[0], dict) and "role" in messages[0]))
