"""Embeddings, which are compared by similarity: a provider's arithmetic wobbles from run to run."""

import base64
import math
import struct
from typing import Any, NamedTuple

from llmcassette.base.paths import JsonPath
from llmcassette.providers.fields import holds_embeddings

Vector = tuple[float, ...]

# How far a vector may move, as a share of its length. At the same length, that is a cosine of 0.9999.
_WOBBLE = 0.014
_LARGEST = 1000  # larger numbers are token ids, or bytes that were not floats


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
