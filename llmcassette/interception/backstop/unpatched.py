"""HTTP libraries that could not be patched. A test that does not use one is not affected by it."""

import sys
from types import FrameType, ModuleType

from llmcassette.base.text import printable

explanations: dict[str, str] = {}  # by the library's name


def note(name: str, module: ModuleType, error: Exception) -> None:
    explanations[name] = explanation(name, module, error)


def explanation(name: str, module: ModuleType, error: Exception) -> str:
    version = getattr(module, "__version__", "(version unknown)")
    return printable(
        f"llmcassette cannot intercept {name} {version} ({type(error).__name__}: {error}). "
        f"Upgrade llmcassette, or use another version of {name}."
    )


def forget(name: str) -> None:
    explanations.pop(name, None)


def explanation_for_caller() -> str:
    """Empty unless one of these libraries is among the callers of this function."""
    frame: FrameType | None = sys._getframe() if explanations else None
    while frame:
        module = str(frame.f_globals.get("__name__"))
        for name, words in explanations.items():
            if module == name or module.startswith(f"{name}."):
                return words
        frame = frame.f_back
    return ""
