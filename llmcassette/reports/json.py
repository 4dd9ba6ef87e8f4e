"""For other programs. The manual describes each report's fields, so they must stay."""

import json
from typing import Any

from llmcassette.reports.model import Report


def render(report: Report) -> str:
    fields: dict[str, Any] = {"version": 1}
    if report.verdict:
        fields["verdict"] = report.verdict
    return json.dumps(fields | report.data(), indent=None if report.is_data_large else 2, default=str) + "\n"
