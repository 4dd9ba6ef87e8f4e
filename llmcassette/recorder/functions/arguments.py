"""What a function's call is found by: the function's name, and its arguments.

An argument is in the key whole, or the user has left it out. One that cannot be stored is never just skipped, since
another of its kind could then get this one's result.
"""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import PurePath
from typing import Any

from pydantic import BaseModel

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.paths import ANY, JsonPath, parse_path
from llmcassette.recorder.functions.values import SECRETS, Unstorable, in_one_order, leaf_as_data, name_of, parts_of

_TEST_MODULE = re.compile(r"(.*\.)?(test_\w*|\w+_test)")
_TYPE = "(type)"  # no parameter or field can have this name
# From Python 3.14 on, an annotation may name what is not there. 3 is `annotationlib.Format.FORWARDREF`.
_UNEVALUATED: dict[str, Any] = {"annotation_format": 3} if sys.version_info >= (3, 14) else {}
_ANYTHING = inspect.signature(lambda *args, **kwargs: None)


def _without_messages(state: Any) -> Any:
    return {name: part for name, part in (parts_of(state) or {}).items() if name != "messages"}


def _own_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    settings = config.get("configurable") or {}
    return {"configurable": {name: settings[name] for name in settings if not name.startswith(("__", "checkpoint_"))}}


# A framework hands a tool the state of its whole run. What counts of that is the user's own data. The rest is ids,
# clients and the conversation, which the model's requests hold already. By package and class.
_CONTEXTS: dict[tuple[str, str], Callable[[Any], dict[str, Any]]] = {
    ("pydantic_ai", "RunContext"): lambda run: {"deps": run.deps},
    ("agents", "RunContextWrapper"): lambda run: {"context": run.context},
    ("langgraph", "ToolRuntime"): lambda run: {"context": run.context, "state": _without_messages(run.state)},
    ("langchain_core", "BaseCallbackManager"): lambda manager: {},
}


def function_name(function: Callable[..., Any]) -> str:
    """With its module, but without a test's name or file, so that it stays the same when a test is moved."""
    module = getattr(function, "__module__", None) or ""
    if module == "__main__":  # as it is called when it is imported
        main = sys.modules[module]
        module = main.__spec__.name if main.__spec__ else PurePath(getattr(main, "__file__", "")).stem
    name = re.sub(r"^(\w+\.)*test\w*\.<locals>\.", "", function.__qualname__).replace(".<locals>", "")
    name = name.removesuffix(name.rpartition(".")[2]) + function.__name__  # a factory of tools may have renamed it
    if module.rpartition(".")[2] == "conftest":  # its package depends on pytest's import mode
        module = "conftest"
    return name if not module or _TEST_MODULE.fullmatch(module) else f"{module}.{name}"


class Arguments:
    """Reads the arguments of one function's calls."""

    def __init__(self, function: Callable[..., Any], ignore: tuple[str, ...]) -> None:
        self._function = function
        self.signature = _ANYTHING
        with suppress(ValueError):  # some built-in functions have none
            self.signature = inspect.signature(function, **_UNEVALUATED)
        self._owner = function.__qualname__.rpartition(".")[0]
        self._ignored = [self._path_of(text, function.__qualname__) for text in ignore]
        if function_name(function) == "mcp.client.session.ClientSession.call_tool":  # frameworks fill these in
            self._ignored += [("progress_callback",), ("read_timeout_seconds",)]

    def _path_of(self, text: str, function: str) -> JsonPath:
        parameters = self.signature.parameters
        with suppress(ValueError, AttributeError):
            path = parse_path(text)
            if path[0] in parameters or any(one.kind is one.VAR_KEYWORD for one in parameters.values()):
                return path
        raise CassetteConfigError(
            f"@recorded(ignore=...) has {text!r}, but {function} has no such argument. It has {', '.join(parameters)}."
        )

    def named(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        """The same however the call is spelled. Raises TypeError if the function cannot be called so."""
        bound = self.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        named: dict[str, Any] = {}
        for place, (name, value) in enumerate(bound.arguments.items()):
            parameter = self.signature.parameters[name]
            if parameter.kind is parameter.VAR_KEYWORD and value.keys().isdisjoint(named):
                named |= {} if (name,) in self._ignored else value
            elif "RunnableConfig" in str(parameter.annotation) and isinstance(value, Mapping):  # LangChain's, a dict
                named[name] = _own_settings(value)
            elif not ((place == 0 and self._is_receiver(name, value)) or self._is_unsaid(value, parameter)):
                named[name] = value
        return named

    def _is_receiver(self, name: str, value: Any) -> bool:
        """A subclass that inherits a class method stays in the key."""
        return name == "self" or (name == "cls" and isinstance(value, type) and value.__qualname__ == self._owner)

    def receiver(self, args: tuple[Any, ...]) -> Any:
        """The object or the closure that a call is made on. None for a plain function."""
        if args and next(iter(self.signature.parameters), "") == "self":
            return args[0]
        if inspect.ismethod(self._function):
            return self._function.__self__
        defined = inspect.unwrap(self._function)
        return defined if getattr(defined, "__closure__", None) else None

    def _is_unsaid(self, value: Any, parameter: inspect.Parameter) -> bool:
        """A default counts, so that changing it is a miss. `None` and sentinels do not, so a parameter can be added."""
        if parameter.kind is parameter.VAR_POSITIONAL:
            return not value
        if value is not parameter.default:
            return False
        try:
            return self._data(value, (parameter.name,)) is None
        except Unstorable:
            return True

    def as_data(self, named: dict[str, Any]) -> dict[str, Any]:
        """Raises Unstorable."""
        return self._parts(named, ())

    def _parts(self, parts: dict[Any, Any], path: JsonPath) -> dict[Any, Any]:
        places = {step: (*path, step if isinstance(step, str | int) else str(step)) for step in parts}
        return {step: self._data(parts[step], at) for step, at in places.items() if not self._is_ignored(at)}

    def _is_ignored(self, path: JsonPath) -> bool:
        return any(
            len(ignored) == len(path) and all(one in (ANY, step) for one, step in zip(ignored, path, strict=True))
            for ignored in self._ignored
        )

    def _has_ignored_attribute(self, value: Any, path: JsonPath) -> bool:
        return bool(self._ignored) and any(self._is_ignored((*path, name)) for name in vars(value))

    def _data(self, value: Any, path: JsonPath) -> Any:
        """With the name of each type that JSON lacks: `Refund(id=7)` is not `Cancel(id=7)`."""
        kind = type(value)
        for base in kind.__mro__:
            if users_part := _CONTEXTS.get((base.__module__.partition(".")[0], base.__name__)):
                return self._parts(users_part(value), path)
        if isinstance(value, type):
            return {"(class)": value.__name__}
        if isinstance(value, SECRETS):
            return {_TYPE: name_of(kind)}
        if isinstance(value, set | frozenset):
            return {"(set)": in_one_order(self._data(item, (*path, ANY)) for item in value)}
        parts = parts_of(value, path)
        if parts is None and hasattr(value, "__dict__") and self._has_ignored_attribute(value, path):
            parts = vars(value)  # the user has looked inside this object, so its other attributes are data
        if parts is None:
            data = leaf_as_data(value, path)
            return (
                data if type(data) is kind else {f"({name_of(kind)})": value.name if isinstance(value, Enum) else data}
            )
        if isinstance(value, BaseModel):
            parts |= value.__pydantic_private__ or {}
        data = self._parts(parts, path)
        if kind in (list, tuple):
            return list(data.values())
        if not isinstance(value, Mapping):
            return {_TYPE: name_of(kind)} | {str(step): part for step, part in data.items()}
        if all(type(key) is str for key in data):
            return data
        return {"(items)": in_one_order([self._data(key, path), part] for key, part in data.items())}
