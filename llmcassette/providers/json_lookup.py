"""Look-ups in JSON of any shape. What is missing or of the wrong type reads as empty, so readers never raise."""

import json
import math
from typing import Any, TypeAlias

Json: TypeAlias = dict[str, Any]


def value_at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_at(value: Any, *keys: str) -> str:
    found = value_at(value, *keys)
    return found if isinstance(found, str) else ""


def object_at(value: Any, *keys: str) -> Json:
    found = value_at(value, *keys)
    return found if isinstance(found, dict) else {}


def items_at(value: Any, *keys: str) -> list[Any]:
    """A list. Many fields take either one value or several, so a lone value reads as a list of one."""
    found = value_at(value, *keys)
    return found if isinstance(found, list) else [] if found is None else [found]


def objects_at(value: Any, *keys: str) -> list[Json]:
    return [item for item in items_at(value, *keys) if isinstance(item, dict)]


def first_at(value: Any, *keys: str) -> Json:
    """The first of several alternative answers. In a stream each event may hold any of them, told apart by `index`."""
    return next((item for item in objects_at(value, *keys) if not item.get("index")), {})


def number_at(value: Any, *keys: str) -> int | None:
    found = value_at(value, *keys)
    return int(found) if type(found) is int or (type(found) is float and math.isfinite(found)) else None


def sum_at(value: Any, *names: str) -> int | None:
    """The sum of those fields that are numbers, or None if none is."""
    numbers = [number for name in names if (number := number_at(value, name)) is not None]
    return sum(numbers) if numbers else None


def parse_json(text: str) -> Any:
    """The value that `text` spells, or `text` itself if it is not JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def as_text(value: Any) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
