"""An MCP session over stdio. While `ClientSession.call_tool` is recorded, so is the rest, and replay starts no server.

These patches are installed when `call_tool` is first decorated, and do nothing once the decorator is taken off again.
"""

import sys
from collections.abc import Callable
from functools import cache, wraps
from typing import Any
from weakref import WeakSet

from llmcassette.interception import dispatch
from llmcassette.interception.functions import Intercepted
from llmcassette.recorder.functions.kind import Functions
from llmcassette.recorder.recorder import Recorder

_HANDSHAKES = ("initialize", "send_discover")
_QUESTIONS = (
    *("list_tools", "list_resources", "list_resource_templates", "list_prompts"),
    *("read_resource", "get_prompt", "complete", "send_ping", "set_logging_level"),
)

_with_server: WeakSet[Recorder] = WeakSet()  # those in whose block a server was to start
_sessions: WeakSet[Any] = WeakSet()
_decorated: WeakSet[Callable[..., Any]] = WeakSet()


def with_its_session(call_tool: Callable[..., Any]) -> Callable[..., Any]:
    """`call_tool` is recorded already."""

    @wraps(call_tool)
    async def call(session: Any, name: str, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        # The call itself would list the tools, and callers count on that. Replay does not run it, so it is done first.
        if _recorder_of(session) and name not in session._tool_output_schemas:
            await session.list_tools()
        return await call_tool(session, name, *args, **kwargs)

    _install()
    _decorated.add(call)
    return call


@cache
def _install() -> None:
    session, stdio = sys.modules["mcp.client.session"].ClientSession, sys.modules["mcp.client.stdio"]
    for name in (*_HANDSHAKES, *_QUESTIONS):
        if method := getattr(session, name, None):  # mcp 1 has no `send_discover`
            setattr(session, name, _recorded_with_its_session(method))
    start = stdio._create_platform_compatible_process

    @wraps(start)
    async def start_server(command: str, args: list[str], **options: Any) -> Any:
        scope = dispatch.current_scope()
        if session.call_tool not in _decorated or not isinstance(scope, Recorder):
            return await start(command, args, **options)
        _with_server.add(scope)
        if not scope.mode.sends:
            # The client wants a process. This one ends at once, so what is not recorded fails and does not hang.
            return await start(sys.executable, ["-ISc", ""], **options | {"cwd": None})
        with scope.kind(Functions).inside().entered():  # like a function's child, it is not there on replay
            return await start(command, args, **options)

    vars(stdio)[start.__name__] = start_server


def _recorder_of(session: Any) -> Recorder | None:
    """None unless the session is recorded whole. One from a fixture stays so in the blocks of its tests."""
    scope = dispatch.current_scope()
    if not isinstance(scope, Recorder) or not (scope in _with_server or session in _sessions):
        return None
    _sessions.add(session)
    return scope


def _recorded_with_its_session(method: Callable[..., Any]) -> Callable[..., Any]:
    intercepted = Intercepted(method, (), {})

    @wraps(method)
    async def call(session: Any, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if not (scope := _recorder_of(session)):
            return await method(session, *args, **kwargs)
        # In mode `missing` a later call may go to the server, which must then have been greeted.
        also_runs = method.__name__ in _HANDSHAKES and scope.mode.sends
        result = await intercepted.call_async((session, *args), kwargs, also_runs=also_runs)
        # A replayed call must leave in the session what the real one does.
        if method.__name__ == "initialize" and not scope.mode.sends:
            _adopt(session, result)
        elif method.__name__ == "list_tools":
            schemas = {tool.name: tool.model_dump(by_alias=True).get("outputSchema") for tool in result.tools}
            session._tool_output_schemas.update(schemas)
        return result

    return call


def _adopt(session: Any, greeting: Any) -> None:
    if hasattr(session, "adopt"):
        session.adopt(greeting)
    else:  # mcp 1
        session._server_capabilities = greeting.capabilities
