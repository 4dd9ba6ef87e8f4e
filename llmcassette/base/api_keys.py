"""API keys: the placeholder that lets a client be built without one, and what to say when a real one is missing."""

import os
import re
import threading
from collections.abc import Callable, Iterable
from pathlib import Path

from llmcassette.base.modes import Mode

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
    "x-ai": ("XAI_API_KEY",),
}
# These hold keys too, but replay has no need to fill them.
UNFILLED_KEY_VARIABLES = (
    "DEEPSEEK_API_KEY",
    "HF_TOKEN",
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_BEARER_TOKEN_BEDROCK",
)
# What the SDKs that name no variable say when they have no key.
_COMPLAINTS = {"anthropic": "Could not resolve authentication method", "google": "No API key was provided"}


_lock = threading.Lock()
_holders: dict[str, int] = {}  # blocks overlap, and the last to end puts a variable back
_was_empty: set[str] = set()


def fill_for(mode: Mode, more_names: Iterable[str], root: Path, has_file: Callable[[], bool]) -> list[str]:
    """Fill the keys that a block in `mode` may do without, and return the names to `release` later."""
    groups = [*KEY_VARIABLES.values(), *((name,) for name in more_names)]
    if mode.replays and mode.sends and has_file():
        return fill(not_in_dotenv(groups, root))
    return fill(groups) if mode is Mode.REPLAY else []


def not_in_dotenv(groups: Iterable[tuple[str, ...]], root: Path) -> list[tuple[str, ...]]:
    """The application may yet load its real keys from that file, and would not put one over a placeholder."""
    dotenv = root / ".env"
    text = dotenv.read_text(encoding="utf-8-sig", errors="replace") if dotenv.is_file() else ""
    return [group for group in groups if not any(name in text for name in group)]


def fill(groups: Iterable[tuple[str, ...]]) -> list[str]:
    """Fill the variables that are unset or empty, and return the names to `release` later."""
    filled = []
    with _lock:
        for name, *others in groups:
            value = os.environ.get(name)
            if value == PLACEHOLDER and name in _holders:
                _holders[name] += 1
            elif value or any(map(os.environ.get, others)):
                continue
            else:
                os.environ[name] = PLACEHOLDER
                _holders[name] = _holders.get(name, 0) + 1
                if value is not None:  # CI gives a fork's jobs empty secrets
                    _was_empty.add(name)
            filled.append(name)
    return filled


def release(names: list[str]) -> None:
    with _lock:
        for name in names:
            _holders[name] -= 1
            if _holders[name]:
                continue
            del _holders[name]
            if os.environ.get(name) == PLACEHOLDER:
                if name in _was_empty:
                    os.environ[name] = ""
                else:
                    del os.environ[name]
            _was_empty.discard(name)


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
