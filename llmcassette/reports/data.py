"""For other programs. `docs/reviewing.md` describes the fields, so they must stay."""

import json
import math
from typing import Any

from llmcassette.comparison.changes import Kind
from llmcassette.comparison.differences import ABSENT
from llmcassette.comparison.showing import plain
from llmcassette.reports.review import Entry, Review
from llmcassette.reports.summary import verdict


def render_review(review: Review) -> str:
    data = {
        "version": 1,
        "verdict": verdict(review),
        "old": review.old_label,
        "new": review.new_label,
        "counts": {kind.value: review.counts[kind] for kind in Kind},
        "reworded": review.reworded,
        "totals": {"old": review.old_totals.as_json(), "new": review.new_totals.as_json()},
        "changes": list(map(change_as_json, review.entries)),
        "renames": [{"old": old._asdict(), "new": new._asdict()} for old, new in review.renames],
    }
    return json.dumps(data, indent=2, default=str) + "\n"


def change_as_json(entry: Entry) -> dict[str, Any]:
    change = entry.change
    values = {"old": change.old, "new": change.new}
    return {
        "kind": change.kind.value,
        "subject": change.subject,
        **({"reason": change.reason} if change.reason else {}),
        **{name: _finite(plain(value)) for name, value in values.items() if value is not ABSENT},
        "excerpt": [piece._asdict() for piece in entry.excerpt],
        "places": [
            {**test.place._asdict(), "calls": numbers, "pending": test.is_pending}
            for test, numbers in entry.calls.items()
        ],
    }


def _finite(value: Any) -> Any:
    """Python reads a model's NaN, but other JSON parsers do not."""
    if isinstance(value, dict):
        return {name: _finite(child) for name, child in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
