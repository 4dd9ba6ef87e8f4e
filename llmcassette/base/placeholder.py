"""API keys: the placeholder that stands in for one during replay, and what to say when a real one is missing."""

import os
import re

PLACEHOLDER = "llmcassette-placeholder-key"


# By provider. The first variable of a group is filled during replay, unless one of the group is set.
KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "azure": ("AZURE_OPENAI_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    "anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "google": ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    "groq": ("GROQ_API_KEY",),
    "cohere": ("CO_API_KEY",),
    "mistral": ("MISTRAL_API_KEY",),
    "openrouter": ("OPENROUTER_API_KEY",),
}
# What the SDKs that name no variable say when they have no key.
_COMPLAINTS = {"anthropic": "Could not resolve authentication method", "google": "No API key was provided"}


def missing_key(error_text: str, provider: str = "") -> str:
    """The unset variable that an error complains of, or that `provider` needs; empty if there is none."""
    for name, variables in KEY_VARIABLES.items():
        clues = "|".join([*variables, _COMPLAINTS.get(name, variables[0])])
        is_unset = all(os.environ.get(variable, "") in ("", PLACEHOLDER) for variable in variables)
        if is_unset and (name == provider or re.search(rf"\b(?:{clues})\b", error_text)):
            return variables[0]
    return ""


def no_key_advice(variable: str) -> str:
    return (
        f"{variable} is not set, and live calls need it. If you have no key, CI can record instead: open a pull "
        "request, and ask a maintainer to label it llm-record (`llmcassette init` adds that workflow)."
    )
