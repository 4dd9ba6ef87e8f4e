"""Whether a new recording differs from the old one only in noise: ids, clocks, padding, chunks, latency, wobble.

Embeddings are compared by similarity, since a provider's arithmetic wobbles from run to run.
"""

import base64
import math
import re
import struct
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from llmcassette import providers
from llmcassette.base.exchange import Exchange, Request, Response
from llmcassette.base.grpc_form import TRAILER
from llmcassette.base.paths import JsonPath
from llmcassette.base.streams import Stream
from llmcassette.base.websockets import Position, Turn
from llmcassette.matching.frames import Audio, connections_in, cuts_audio, frames_of, joined, with_frames
from llmcassette.providers.fields import (
    ID_FIELDS,
    MAYBE_USER_DATA,
    NOISE_FIELDS,
    PIECE_FIELDS,
    SESSION_FIELDS,
    USAGE_FIELDS,
    has_own_index,
    holds_embeddings,
    holds_user_data,
    is_piece_of_a_turn,
    is_ping,
    part_of,
)
from llmcassette.providers.json_lookup import object_at, parse_json
from llmcassette.redaction.secrets import REDACTION, REDACTION_PREFIX, is_token_exchange
from llmcassette.redaction.stand_ins import lasting_claims

Vector = tuple[float, ...]

# How far a vector may move, as a share of its length. At the same length, that is a cosine of 0.9999.
_WOBBLE = 0.014
_LARGEST = 1000  # larger numbers are token ids, or bytes that were not floats

_PAUSE_BY_CHANCE = 3.0  # seconds
_NOISY_HEADER = re.compile(
    r"request-?id|retry-after|ratelimit|poll-after|latency|^date$|upload-url|^etag$|^last-modified$"
    rf"|^{TRAILER}.*(?:trace|stats|timing|metrics|bwd|date)"
)
_TOKEN = re.compile(r"[\w+=-]{4,}")


class Embeddings(NamedTuple):
    rest: Any  # the body, with None in place of each vector
    vectors: dict[JsonPath, Vector]


def embeddings_in(body: Any) -> Embeddings:
    vectors: dict[JsonPath, Vector] = {}

    def without_vectors(value: Any, path: JsonPath, *, may_be_one: bool) -> Any:
        if may_be_one and (vector := _as_vector(value)):
            vectors[path] = vector
            return None
        if isinstance(value, dict):
            return {
                name: without_vectors(child, (*path, name), may_be_one=may_be_one or holds_embeddings(name))
                for name, child in value.items()
            }
        if isinstance(value, list):
            return [without_vectors(item, (*path, at), may_be_one=may_be_one) for at, item in enumerate(value)]
        return value

    rest = without_vectors(body, (), may_be_one=False)
    return Embeddings(rest if vectors else body, vectors)


def _as_vector(value: Any) -> Vector | None:
    if isinstance(value, str):  # OpenAI's SDK asks for 32-bit floats in base64
        try:
            value = [number for (number,) in struct.iter_unpack("<f", base64.b64decode(value, validate=True))]
        except (ValueError, struct.error):
            return None
    is_vector = isinstance(value, list) and all(type(one) in (int, float) and abs(one) < _LARGEST for one in value)
    return tuple(value) if is_vector else None


def is_wobble(old: Vector, new: Vector) -> bool:
    return len(old) == len(new) and math.dist(old, new) <= _WOBBLE * math.hypot(*old)


def cosine(old: Vector, new: Vector) -> float:
    lengths = math.hypot(*old), math.hypot(*new)
    return math.fsum(a / lengths[0] * b / lengths[1] for a, b in zip(old, new, strict=True)) if all(lengths) else 0.0


def differs_only_in_noise(old: list[Exchange], new: list[Exchange], key: Callable[[Request], str]) -> bool:
    """True only if the old exchanges would serve the test that just made the new ones, with the same answers."""
    if len(old) != len(new):
        return False
    ids = _IdMap()
    old_sockets = [_as_one_exchange(old[places.start : places.stop]) for places in connections_in(old)]
    new_sockets = {places.start: _as_one_exchange(new[places.start : places.stop]) for places in connections_in(new)}
    waiting: dict[str, deque[Exchange]] = defaultdict(deque)
    for exchange in old:
        waiting[key(exchange.request)].append(exchange)
    for place, fresh in enumerate(new):
        if fresh.response.turn:
            if place in new_sockets and not _take_same_connection(old_sockets, new_sockets[place], key, ids):
                return False
            continue
        # On replay the test will quote the old ids where it has just quoted the new.
        queue = waiting[key(ids.as_asked_before(fresh.request))]
        if not queue or not _same_response(queue.popleft(), fresh, ids):
            return False
    return True


def _take_same_connection(old: list[Exchange], new: Exchange, key: Callable[[Request], str], ids: "_IdMap") -> bool:
    """A client quotes ids that it got on the same connection, so the server's frames are compared first."""
    for one in old:
        if (
            _serves_as_well(one.response.turn or Turn(), new.response.turn or Turn())
            and _strictly(one.response.error) == _strictly(new.response.error)
            and _same_response(one, new, ids)
            and key(one.request) == key(ids.as_asked_before(new.request))
        ):
            old.remove(one)
            return True
    return False


def _as_one_exchange(turns: list[Exchange]) -> Exchange:
    """A WebSocket connection as one exchange, since which turn a frame falls into can be chance.

    Its `Turn` has all the audio as one piece, and positions only for the frames that are no pieces.
    """
    first, last = turns[0], turns[-1].response
    if first.response.status != 101:
        return first
    endpoint = providers.socket_at(first.request.url)
    whole, events = Turn(closing=last.turn.closing if last.turn else None), []
    whole.pause = first.response.turn.pause if first.response.turn else 0.0
    for exchange in turns:
        turn, body = exchange.response.turn or Turn(), exchange.response.body
        whole.media |= {len(whole.media) + at: piece for at, piece in enumerate(turn.media.values())}
        for at, text in enumerate(body.events if isinstance(body, Stream) else ()):
            if endpoint and endpoint.is_chatter(object_at(parse_json(text))):
                continue
            events.append(text)
            if not (endpoint and is_piece_of_a_turn(text)):
                whole.after += turn.after[at : at + 1]
                whole.read_after += turn.read_after[at : at + 1]
    whole.media = {0: b"".join(whole.media.values())} if endpoint else whole.media
    tokens = {name: token for exchange in turns for name, token in exchange.response.tokens.items()}
    response = replace(
        last, headers=first.response.headers, body=Stream("websocket", events), turn=whole, tokens=tokens
    )
    return replace(first, request=with_frames(first.request, _client_frames(turns)), response=response)


def _client_frames(turns: list[Exchange]) -> list[Any]:
    """With each stretch of audio moved to just before the frame that cuts it."""
    endpoint = providers.socket_at(turns[0].request.url)
    frames: list[Any] = []
    audio: list[Audio] = []
    for frame in (frame for turn in turns for frame in frames_of(turn.request)):
        if isinstance(frame, Audio):
            audio.append(frame)
        elif cuts_audio(frame, endpoint):
            frames, audio = [*frames, *audio, frame], []
        else:
            frames.append(frame)
    return joined(frames + audio)


def _serves_as_well(old: Turn, new: Turn) -> bool:
    """Whether the old connection has the same audio and end, and holds back no frame that the test waited for."""
    if new.pause > 1.5 * old.pause + _PAUSE_BY_CHANCE:  # replay would not wait for so slow a client
        return False
    ends = [turn.closing and replace(turn.closing, after=Position()) for turn in (old, new)]
    return (old.media, ends[0], len(old.after)) == (new.media, ends[1], len(new.after)) and all(
        needed.frames <= sent.frames for needed, sent in zip(old.after, new.read_after or new.after, strict=False)
    )


class _IdMap:
    """The old recording's id or vector for each of the new one's."""

    def __init__(self) -> None:
        self._old_by_new: dict[str, str] = {}
        self._old_vectors: dict[Vector, Vector] = {}

    def pair(self, old: list[Any], new: list[Any]) -> None:
        olds, news = (dict.fromkeys(value for value in ids if isinstance(value, str) and value) for ids in (old, new))
        self._old_by_new.update(zip(news, olds, strict=False))

    def pair_vectors(self, old: Vector, new: Vector) -> None:
        """A test may send a vector on, to a store."""
        if old != new:
            self._old_vectors[new] = old

    def as_asked_before(self, request: Request) -> Request:
        return replace(request, url=self.to_old(request.url), body=self.to_old(request.body))

    def to_old(self, value: Any) -> Any:
        if not self._old_by_new and not self._old_vectors:
            return value
        if isinstance(value, dict):
            return type(value)({name: self.to_old(child) for name, child in value.items()})
        if isinstance(value, list) and set(map(type, value)) <= {int, float}:
            return list(self._old_vectors.get(tuple(value), value))
        if isinstance(value, list):
            return [self.to_old(item) for item in value]
        if not isinstance(value, str):
            return value
        if value in self._old_by_new or len(value) > 2000:
            return self._old_by_new.get(value, value)
        return _TOKEN.sub(lambda token: self._old_by_new.get(token[0], token[0]), value)


def _same_response(old: Exchange, new: Exchange, ids: _IdMap) -> bool:
    is_providers = bool(providers.as_model_call(new.request)) or providers.is_resource(new.request)
    if _outline(old.response, is_providers) != _outline(new.response, is_providers) or old.retried != new.retried:
        return False
    if _claims(old) != _claims(new):
        return False
    if not is_providers:
        return is_token_exchange(new.request) or _strictly(old.response.body) == _strictly(
            ids.to_old(new.response.body)
        )
    old_call, new_call = providers.read_call(old), providers.read_call(new)
    if old_call and new_call and (old_call.text, old_call.tool_calls) != (new_call.text, new_call.tool_calls):
        return False
    before, after = embeddings_in(old.response.body), embeddings_in(new.response.body)
    if before.vectors.keys() != after.vectors.keys():
        return False
    for path, vector in before.vectors.items():
        if not is_wobble(vector, after.vectors[path]):
            return False
        ids.pair_vectors(vector, after.vectors[path])
    was, now = _Values(before.rest), _Values(after.rest)
    for field, values in now.ids.items():
        ids.pair(was.ids.get(field, []), values)
    ids.pair(sorted(providers.issued_ids(old) - was.all_ids()), sorted(providers.issued_ids(new) - now.all_ids()))
    return was.by_path.keys() == now.by_path.keys() and all(
        _same_values(path, values, ids.to_old(now.by_path[path]) if values != now.by_path[path] else values)
        for path, values in was.by_path.items()
    )


def _claims(exchange: Exchange) -> str:
    claims = list(map(lasting_claims, exchange.response.tokens.values()))
    # An identity provider puts fresh nonces in each token, so there only the claims' names count.
    return _strictly(list(map(sorted, claims)) if is_token_exchange(exchange.request) else claims)


def _outline(response: Response, is_providers: bool) -> Any:
    headers = {
        name: None if _NOISY_HEADER.search(name) or name in response.echoes else _strictly(value)
        for name, value in response.headers.items()
        # A provider's load balancer sets its cookies on some calls and not on others.
        if not (is_providers and name == "set-cookie")
    }
    echoes = {} if is_providers else response.echoes
    return response.status, response.ending, response.compressed, headers, echoes, type(response.body)


def _strictly(body: Any) -> str:
    text = repr(body)
    return REDACTION.sub("", text) if REDACTION_PREFIX in text else text


class _Values:
    """A body's values by path, with the noise set aside. The events of a stream add to the same paths."""

    def __init__(self, body: Any) -> None:
        self.by_path: dict[JsonPath, list[Any]] = defaultdict(list)
        self.ids: dict[str, list[Any]] = defaultdict(list)
        self._is_stream = isinstance(body, Stream)
        self._is_socket = self._is_stream and body.framing == "websocket"
        for value in (list(body.payloads()) or body.events) if isinstance(body, Stream) else [body]:
            self._add(value, (), is_users=False)

    def all_ids(self) -> set[str]:
        return {value for values in self.ids.values() for value in values if isinstance(value, str)}

    def _add(self, value: Any, path: JsonPath, *, is_users: bool) -> None:
        if isinstance(value, dict) and value:
            if self._is_stream and not is_users:
                if is_ping(value):
                    return
                path += part_of(value)
            for name, child in value.items():
                if self._is_socket and name in SESSION_FIELDS and not is_users:
                    self.ids[name].append(child)
                elif is_users or name not in NOISE_FIELDS:
                    self._add(
                        child,
                        (*path, name),
                        is_users=is_users or (name in MAYBE_USER_DATA and holds_user_data(value, name)),
                    )
                elif name in ID_FIELDS:
                    self.ids[name].append(child)
        elif isinstance(value, list) and value:
            for index, item in enumerate(value):
                is_placed = self._is_stream and has_own_index(item)
                self._add(item, path if is_placed else (*path, index), is_users=is_users)
        elif not self._is_stream or value not in (None, "", [], {}):
            self.by_path[path].append(_strictly(value) if isinstance(value, bool) else value)


def _same_values(path: JsonPath, old: list[Any], new: list[Any]) -> bool:
    if not USAGE_FIELDS.isdisjoint(path):  # a stream restates it as it goes, so only the last value counts
        return bool(old[-1] == new[-1])
    if all(isinstance(value, str) for value in old + new):
        if _strictly("".join(old)) == _strictly("".join(new)):
            return True
        if path and path[-1] in PIECE_FIELDS:
            return False
    return [value for value, _ in groupby(old)] == [value for value, _ in groupby(new)]
