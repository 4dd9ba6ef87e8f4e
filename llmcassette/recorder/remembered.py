"""The values that `remember` can store."""

import math
from datetime import date, datetime, timezone
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from llmcassette.base.bodies import MAX_JSON_DEPTH
from llmcassette.base.errors import CassetteConfigError


def storable(name: str, value: Any, depth: int = 0) -> Any:
    """A copy of `value` in exactly the types that replay will give back, so that both runs format it alike."""
    if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, datetime):
        offset = value.utcoffset()
        has_named_zone = isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key
        zone = value.tzinfo if has_named_zone else None if offset is None else timezone(offset)
        return datetime(*value.timetuple()[:6], value.microsecond, zone, fold=value.fold if has_named_zone else 0)
    if isinstance(value, date):
        return date(value.year, value.month, value.day)
    if isinstance(value, UUID):
        return UUID(int=value.int)
    if depth < MAX_JSON_DEPTH and isinstance(value, list):
        return [storable(name, item, depth + 1) for item in value]
    if depth < MAX_JSON_DEPTH and isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: storable(name, item, depth + 1) for key, item in value.items()}
    raise CassetteConfigError(
        f"remember({name!r}) cannot store this {type(value).__name__}. It takes JSON values (with lists for tuples, "
        "and text keys), date, datetime and UUID."
    )
