"""The tool through which a framework takes a model's structured output. Nothing runs when the model calls it."""

import re

from llmcassette.base.calls import Call
from llmcassette.base.paths import leaves

# Those of pydantic-ai, smolagents, litellm, Google's ADK and the Claude Agent SDK.
_KNOWN_NAME = re.compile(r"final_result(?:_\w+)?|final_answer|json_tool_call|set_model_response|StructuredOutput")
_CLASS_NAME = re.compile(r"[A-Z][A-Za-z0-9]*")
_CHOICE_FIELDS = ("tool_choice", "function_call", "toolConfig", "tool_config")


def is_output_tool(name: str, call: Call) -> bool:
    """instructor and LangChain name theirs after the user's class, and leave the model no way to answer in text."""
    if _KNOWN_NAME.fullmatch(name):
        return True
    return list(filter(_CLASS_NAME.fullmatch, call.tools)) == [name] and _must_call(name, call)


def _must_call(name: str, call: Call) -> bool:
    body = call.request.body if isinstance(call.request.body, dict) else {}
    choice = {field: body.get(field) for field in _CHOICE_FIELDS}
    return any(
        # Bedrock lists its tools in the same field, and says "any" with a key.
        "tools" not in path and (value in (name, "required", "REQUIRED", "any", "ANY") or path[-1] == "any")
        for path, value in leaves(choice, with_empty=True)
    )
