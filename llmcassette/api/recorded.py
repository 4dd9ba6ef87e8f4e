"""`@recorded`. Applications import it in production, so until a cassette is opened it loads nothing more."""

import inspect
import sys
from collections.abc import Callable, Iterable
from functools import cache, partial, wraps
from types import FrameType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from llmcassette.base.errors import CassetteConfigError

if TYPE_CHECKING:
    from llmcassette.interception.functions import Intercepted

_Function = TypeVar("_Function", bound=Callable[..., Any])

_BLOCKS = "llmcassette.api.block"  # no cassette can be open unless this module is loaded
_MCP_CALL = ("mcp.client.session", "ClientSession.call_tool")


@overload
def recorded(function: _Function, /, *, ignore: Iterable[str] = ()) -> _Function: ...
@overload
def recorded(*, ignore: Iterable[str] = ()) -> Callable[[_Function], _Function]: ...
def recorded(function: Any = None, /, *, ignore: Iterable[str] = ()) -> Any:
    """Store this function's results in the open cassette, so that replay does not run it. With none open, it just runs.

    A call is found by the function's name and its arguments, without `self`. Its result is rebuilt by the return
    annotation. `ignore` names arguments that stay out of the key, such as `"connection"` or `"ctx.deps.client"`.
    """
    ignored = (ignore,) if isinstance(ignore, str) else tuple(ignore)
    if function is None:
        return lambda function: _decorated(function, ignored, sys._getframe(1))
    return _decorated(function, ignored, sys._getframe(1))


def _decorated(function: Any, ignored: tuple[str, ...], caller: FrameType) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(_decorated(function.__func__, ignored, caller))
    _check(function)
    local_names = _local_names(function, caller)

    @cache
    def intercepted() -> "Intercepted":
        from llmcassette.interception.functions import Intercepted  # production never gets here

        return Intercepted(function, ignored, local_names)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return intercepted().call(args, kwargs) if _BLOCKS in sys.modules else function(*args, **kwargs)

    @wraps(function)
    async def call_async(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        return await (intercepted().call_async(args, kwargs) if _BLOCKS in sys.modules else function(*args, **kwargs))

    wrapper = call_async if inspect.iscoroutinefunction(function) else call
    if (getattr(function, "__module__", None), function.__qualname__) == _MCP_CALL:
        from llmcassette.interception import mcp_stdio  # only those who record MCP pay for this

        return mcp_stdio.with_its_session(wrapper)
    return wrapper


def _check(function: Any) -> None:
    if not callable(function) or isinstance(function, type) or not hasattr(function, "__qualname__"):
        advice = "Record the function itself" if isinstance(function, partial) else "Put it directly above the `def`"
        raise CassetteConfigError(
            f"@recorded takes a function, and got an object of type {type(function).__name__}. {advice}."
        )
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise CassetteConfigError(
            f"@recorded cannot record {function.__qualname__}, which is a generator. "
            "Record a function that returns the items as a list."
        )


def _local_names(function: Any, caller: FrameType) -> dict[str, Any]:
    """An annotation that is text may name a class which only the code around the `def` can see."""
    if "<locals>" not in function.__qualname__:
        return {}
    # The second frame is for a method, whose class body lies in between.
    names = {**(caller.f_back.f_locals if caller.f_back else {}), **caller.f_locals}
    return {name: value for name, value in names.items() if _is_type(type(value))}


def _is_type(kind: type) -> bool:
    """Whether its instances are classes or aliases. It never touches one, which may be a lazy proxy."""
    return issubclass(kind, type) or kind.__module__ in ("typing", "types")
