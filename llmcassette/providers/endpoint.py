"""How a module under `apis` describes one endpoint."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from llmcassette.base.paths import JsonPath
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


def is_of_type(*kinds: str) -> Callable[[Json], bool]:
    return lambda frame: frame.get("type") in kinds


def has_messages(body: Json) -> bool:
    messages = body.get("messages")
    return isinstance(messages, list) and (not messages or (isinstance(messages[0], dict) and "role" in messages[0]))


def _never(frame: Json) -> bool:
    return False


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class SocketEndpoint(Endpoint):
    """A model's WebSocket. `path` is searched in the path with its query, and a body is a turn's list of frames."""

    accepts: Callable[[Json], bool] = lambda body: True
    reports_tokens: bool = True  # or else it is billed by time
    # Of a client frame:
    audio_path: Callable[[Json], JsonPath] = lambda frame: ()  # where its chunk of audio is, if it is one
    asks: Callable[[Json], bool] = _never  # it asks for a turn of its own
    cuts_audio: Callable[[Json], bool] = _never  # it matters how much audio came before it
    settings_in: Callable[[Json], Iterable[str]] = lambda frame: ()  # what it sets for the later turns too
    echoed_fields: tuple[str, ...] = ()  # they differ from run to run, and the server only repeats them
    # Of either, where replies may overlap:
    lane_of: Callable[[Json], str] = lambda frame: ""  # the questions of one lane are answered in order
    reply_id_in: Callable[[Json], str] = lambda frame: ""  # the reply that it is part of, or that it steers
    # Of a server frame:
    is_greeting: Callable[[Json], bool] = _never  # it only confirms the session
    is_answer: Callable[[Json], bool] = _never  # the model has begun its turn
    ends_turn: Callable[[Json], bool] = _never
    ends_answer: Callable[[Json], bool] = _never  # it ends the turn only if the model has said something
    is_readable: Callable[[Json], bool] = lambda frame: True  # a person who reviews a spoken turn wants to see it
    is_chatter: Callable[[Json], bool] = _never  # it tells of the account or the connection, and differs each time
