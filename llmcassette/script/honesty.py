"""Keeps a script from drifting away from the application: it may give only what the request allows."""

import json
from typing import Any

from llmcassette.base.calls import Call
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.text import first_of, printable
from llmcassette.comparison.differences import shorten
from llmcassette.providers.schemas import schema_faults
from llmcassette.script.steps import Step


def check_against(asked: Call, step: Step) -> None:
    if step.kind == "answer" and step.options.get("check", True) and (fault := _fault(asked, step)):
        step.reject(f"{printable(fault)}.\nIf the test is about a model that does this, add check=False to the step")


def _fault(asked: Call, step: Step) -> str:
    for tool in step.tool_calls:
        if tool.name not in asked.tools:
            return f"the request offers no tool {tool.name!r}. It offers {', '.join(asked.tools) or 'none'}"
        if not isinstance(tool.arguments, dict):
            if not step.is_truncated:
                return f"the arguments of {tool.name} are not a JSON object"
        elif faults := _faults(tool.arguments, asked.tools[tool.name]):
            return f"the arguments of {tool.name} do not meet the request's schema: {faults}"
    if asked.response_schema is None or step.tool_calls:
        return ""
    try:
        value = json.loads(step.text)
    except ValueError:  # which is just what a token limit does to JSON
        return "" if step.is_truncated else "the request asks for JSON, and the answer is not JSON"
    faults = _faults(value, asked.response_schema)
    return faults and f"the answer does not meet the request's schema: {faults}"


def _faults(value: Any, schema: Any) -> str:
    try:
        faults = schema_faults(value, schema, "it")
    except CassetteConfigError as error:
        return str(error).removesuffix(".")
    return "; ".join(first_of([f"{place}: {shorten(fault)}" for place, fault in faults]))
