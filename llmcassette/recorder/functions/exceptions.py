"""An exception as data, and back. No `__init__` but a built-in one runs, so a file cannot choose code to call."""

import builtins
import inspect
import json
import sys
from contextlib import suppress
from typing import Any, get_args

from pydantic_core import PydanticCustomError, ValidationError
from pydantic_core.core_schema import ErrorType

from llmcassette.recorder.functions.values import Annotation, Unstorable

REPLAYED = (Exception, SystemExit)  # any other, such as a cancellation, comes from outside the function
_STAND_IN = "__llmcassette_stand_in__"
_PLAIN = Annotation(Any, {})
# Built-in exceptions keep these outside their `args` and their `__dict__`.
_SLOTS = {OSError: ("filename", "filename2"), ImportError: ("name", "path")}


def store(error: BaseException) -> dict[str, Any]:
    """With the arguments and attributes that can be stored. Raises Unstorable."""
    kind, message = type(error), str(error)
    stored: dict[str, Any] = {"raised": _name_of(kind), "message": message}
    if kind.__module__ != "builtins":
        stored["bases"] = [_name_of(base) for base in kind.__mro__[1:-2] if issubclass(base, BaseException)]
    if isinstance(error, BaseExceptionGroup):
        stored |= {"title": error.message, "members": list(map(store, error.exceptions))}
    elif isinstance(error, ValidationError):
        stored |= {"title": error.title, "errors": json.loads(error.json(include_url=False))}
    elif error.args != (message,):
        with suppress(Unstorable):
            stored["args"] = _PLAIN.store(list(error.args))["returned"]
    slots = [name for base, names in _SLOTS.items() if isinstance(error, base) for name in names]
    for name, value in (vars(error) | {name: one for name in slots if (one := getattr(error, name))}).items():
        with suppress(Unstorable):
            stored.setdefault("attributes", {})[name] = _annotation_of(kind, name).store(value)
    rebuild(stored)
    return stored


def rebuild(stored: dict[str, Any]) -> BaseException:
    """Raises Unstorable."""
    try:
        kind = _class_of(stored)
        error = _instance_of(kind, stored)
        with suppress(Exception):
            if str(error) == stored["message"]:
                return error
        # Its message is made from something that could not be stored.
        speaking = {"__str__": lambda _: stored["message"], "__module__": kind.__module__, _STAND_IN: True}
        return _instance_of(type(kind.__name__, (kind,), speaking), stored)
    except Exception as problem:
        raise Unstorable((), f"{stored['raised']} cannot be rebuilt ({type(problem).__name__})") from None


def _instance_of(kind: type[BaseException], stored: dict[str, Any]) -> BaseException:
    if issubclass(kind, ValidationError):  # it can be made in no other way
        return kind.from_exception_data(stored["title"], list(map(_validation_detail, stored["errors"])))
    args = stored.get("args", [stored["message"]])
    if "members" in stored:
        args = [stored["title"], list(map(rebuild, stored["members"]))]
    built_in: Any = next(base for base in kind.__mro__ if getattr(builtins, base.__name__, None) is base)
    # An extension's class, such as psycopg2's, must be allocated by that extension.
    allocate = next(base.__new__ for base in kind.__mro__ if inspect.isbuiltin(base.__new__))
    error: BaseException = allocate(kind, *args)
    built_in.__init__(error, *args)
    for name, value in stored.get("attributes", {}).items():
        try:
            rebuilt = _annotation_of(kind, name).rebuild(value)
        except Unstorable:  # a stand-in has no annotations
            continue
        if any(isinstance(error, base) and name in names for base, names in _SLOTS.items()):
            setattr(error, name, rebuilt)
        else:
            vars(error)[name] = rebuilt
    return error


def _validation_detail(stored: dict[str, Any]) -> Any:
    is_pydantics = stored["type"] in get_args(ErrorType)
    kind = stored["type"] if is_pydantics else PydanticCustomError(stored["type"], stored["msg"])
    return stored | {"type": kind, "loc": tuple(stored["loc"])}


def _annotation_of(kind: type, attribute: str) -> Annotation:
    for base in kind.__mro__:
        if attribute in (annotations := getattr(base, "__annotations__", {})) and base.__module__ in sys.modules:
            return Annotation(annotations[attribute], vars(sys.modules[base.__module__]))
    return _PLAIN


def _name_of(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")


def _class_of(stored: dict[str, Any]) -> type[BaseException]:
    """A class that is not loaded, as when only the function itself imports it, gets a stand-in of the same name."""
    loaded = _loaded_classes()
    if found := loaded.get(stored["raised"]):
        return found
    module, _, name = stored["raised"].rpartition(".")
    base = next((loaded[one] for one in stored.get("bases", ()) if one in loaded), Exception)
    return type(name, (base,), {"__module__": module, _STAND_IN: True})


def _loaded_classes() -> dict[str, type[BaseException]]:
    found, classes = {}, [BaseException]
    for kind in classes:  # it grows meanwhile
        if issubclass(kind, REPLAYED):
            found[_name_of(kind)] = kind  # of two with one name, the newer
        classes += [one for one in type.__subclasses__(kind) if _STAND_IN not in vars(one)]
    return found
