"""What a client that cannot be recorded may reach. Replay refuses the rest, and recording warns that it will.

Nothing in its class says which. So it is run, and stopped before its first byte if it turns to the request's server.
"""

import errno
import re
import sys
import warnings
from collections.abc import Iterable
from contextvars import ContextVar
from types import FrameType
from urllib.parse import urlsplit

from llmcassette import providers
from llmcassette.base.errors import CassetteMiss, CassetteWarning
from llmcassette.base.exchange import WireRequest
from llmcassette.base.text import printable
from llmcassette.base.urls import host_and_port, host_matches, hosts_in, is_this_machine
from llmcassette.interception import dispatch
from llmcassette.matching.decoding import decode_request
from llmcassette.recorder.placeholders import placeholder_error, unrecorded_placeholder_error
from llmcassette.recorder.scope import Scope
from llmcassette.recorder.session import current_session

_running: "ContextVar[Probe | None]" = ContextVar("llmcassette_probe", default=None)


class Probe:
    """A `with` block around one run of the transport. It swallows the error of a transport that was stopped."""

    def __init__(self, method: str, url: str, target: bytes) -> None:
        self.uses_network = False
        self.has_ended = False  # a task that the transport started may live on
        self.host, self.port = host_and_port(url)
        self.request_line = b"%b %b HTTP/" % (method.encode(), target)

    def __enter__(self) -> "Probe":
        self._token = _running.set(self)
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        _running.reset(self._token)
        self.has_ended = True
        return self.uses_network and isinstance(error, Exception)

    def stop(self) -> None:
        if not self.has_ended:
            self.uses_network = True
            raise PermissionError(errno.EACCES, "llmcassette takes this request over")


def notice_address(names: list[str], port: int | None) -> None:
    """Any other address is not the request's: a caching transport may ask its database."""
    probe = _running.get()
    if probe and probe.host in names and (port == probe.port or (port is None and not is_this_machine(probe.host))):
        probe.stop()


def notice_data(data: bytes) -> None:
    """For a connection that is open already."""
    if (probe := _running.get()) and data.startswith(probe.request_line):
        probe.stop()


CALL_A_MODEL = "call a model at"  # the one action that is refused on this machine too
LOOK_UP = "look up"

_PORT = re.compile(r"^(\[.*\]|[^:]*):[^:]*$")
_MOST_ADDRESSES = 4096
_WHAT_IS_RECORDED = (
    "Only HTTP calls made with httpx, httpx2, requests, urllib3, aiohttp, urllib.request or http.client can be "
    "recorded, only WebSockets opened with websockets, aiohttp or httpx2, and only gRPC calls made with grpcio "
    "in the process that opened the cassette."
)

# Why each of these HTTP libraries could not be patched. A test that does not use one is not affected by it.
unpatched: dict[str, str] = {}
_names: dict[str, set[str]] = {}  # by the address that they led to, since `passthrough` lists names


def note_addresses(name: str, addresses: Iterable[str]) -> None:
    if len(_names) > _MOST_ADDRESSES:
        _names.clear()
    for found in addresses:
        _names.setdefault(found, set()).add(name)


def is_model_call(wire: WireRequest) -> bool:
    """Only the body tells a model's `/chat` from an application's. One that cannot be read counts as a model's."""
    if wire.url.startswith("ws") or wire.headers.get("upgrade", "").lower() == "websocket":
        return providers.socket_at(wire.url) is not None
    if wire.method != "POST" or not providers.has_model_path(wire.url):
        return False
    return not wire.is_body_read or providers.as_model_call(decode_request(wire)) is not None


def judge(action: str, host: str, port: int | None, client: str = "", path: str = "") -> None:
    """Raises an OSError if the calling code must not go on. `client` names the library, where that is known.

    `path` is given for one request. With none, any path could follow, so an entry for a path does not count.
    """
    if (scope := dispatch.judging_scope()) is None:
        return
    notice_address(_names_of(host), port)
    # A library that is usually recorded must not pay for an answer that nothing keeps.
    if not scope.mode.sends or (action == CALL_A_MODEL and _why_caller_is_unpatched()):
        check(scope, action, host, port, client, path)
    elif scope.mode.writes and action != LOOK_UP:
        warn_of_replay(scope, action, host, port, client, path)


def judge_request(
    wire: WireRequest, client: str, *, is_on_unix_socket: bool = False, can_be_held: bool = False
) -> bool:
    """The same for a client that shows its request, and hides its socket.

    It would follow a redirect unseen. So it passes by its path only if it `can_be_held` to that, and then the result
    is True.
    """
    if (scope := dispatch.judging_scope()) is None:
        return False
    try:
        host, port = host_and_port(wire.url)
    except ValueError:  # the client will say what is wrong with it
        return False
    is_model = is_model_call(wire)
    action = CALL_A_MODEL if is_model else "connect to"
    path = urlsplit(wire.url).path if can_be_held or scope.mutes(wire.url) else ""
    if is_judged := is_model or not is_on_unix_socket:
        judge(action, host, port, client, path)
    refuse_placeholders(wire, is_model=is_model)
    return is_judged and not scope.mode.sends and not _may_reach(scope, action, host, port)


def refuse_placeholders(wire: WireRequest, *, is_model: bool) -> None:
    """Raises an OSError, and fails the block, if a request that may go out holds a placeholder for a secret."""
    if (scope := dispatch.judging_scope()) is None:
        return
    if is_model:
        problem = placeholder_error(wire, lambda found: False, lambda: _WHAT_IS_RECORDED)
    else:
        problem = unrecorded_placeholder_error(wire, is_passthrough=scope.passes(wire.url))
    if problem:
        scope.refuse(problem)
        raise PermissionError(errno.EACCES, "llmcassette refused to send a placeholder in place of a secret")


def warn_of_replay(scope: Scope, action: str, host: str, port: int | None, client: str, path: str) -> None:
    if not _may_reach(scope, action, host, port, path) and not _is_listed(host, port, scope.options.mute, path):
        cause = f"This recording will not replay: {_subject(client)} went on to {action} {_place(host, port)}."
        warnings.warn(f"{cause}\n{_advice(scope, action, host)}", CassetteWarning, stacklevel=1)


def check(scope: Scope, action: str, host: str, port: int | None, client: str = "", path: str = "") -> None:
    """Raises an OSError, and fails the block, unless `scope` allows this during replay."""
    if _may_reach(scope, action, host, port, path):
        return
    attempt = f"{action} {_place(host, port)}"
    if not _is_listed(host, port, scope.options.mute, path):
        if scope is current_session().outside_blocks:
            cause = (
                f"Code with no cassette tried to {attempt}, which --llm-offline forbids, through {_subject(client)}."
            )
        else:
            cause = (
                f"{'While recording' if scope.mode.sends else 'During replay'}, {_subject(client)} tried to {attempt}."
            )
        cause += " It was refused."
        if not path and _is_listed(host, port, hosts_in(scope.options.passthrough + scope.options.mute)):
            cause += (
                " The entry with a path does not cover it, since this client does not show each path that it asks for."
            )
        scope.refuse(CassetteMiss(f"{cause}\n{_advice(scope, action, host)}"))
    # An OSError, so that the client closes its socket as it would for any failed connection.
    raise PermissionError(errno.EACCES, f"llmcassette keeps this test offline, and refused to {attempt}")


def _may_reach(scope: Scope, action: str, host: str, port: int | None, path: str = "") -> bool:
    if action != CALL_A_MODEL and is_this_machine(host):
        return True
    if _is_listed(host, port, scope.options.mute, path):
        return False
    # A scope may pass more than its options list, as for a vcr suite's `ignore_localhost`.
    return _is_listed(host, port, scope.options.passthrough, path) or (
        action == CALL_A_MODEL and scope.passes(f"http://{address(host, port)}")
    )


def _names_of(host: str) -> list[str]:
    return [*sorted(_names.get(host, set()) - {host}), host]


def _is_listed(host: str, port: int | None, globs: tuple[str, ...], path: str = "") -> bool:
    if port is None:
        globs = tuple(_PORT.sub(r"\1", glob) for glob in globs if "/" not in glob)
    return any(host_matches(name, port, globs, path) for name in _names_of(host))


def address(host: str, port: int | None) -> str:
    if ":" in host:
        host = f"[{host}]"
    return host if port is None else f"{host}:{port}"


def _usual_name(host: str) -> str:
    return host if is_this_machine(host) else _names_of(host)[0]


def _place(host: str, port: int | None) -> str:
    name = _usual_name(host)
    return printable(address(host, port) if name == host else f"{address(host, port)} ({name})")


def _subject(client: str) -> str:
    subject = "a client that llmcassette cannot record"
    return f"{subject} ({printable(client)})" if client else subject


def _advice(scope: Scope, action: str, host: str) -> str:
    where = (
        "[tool.llmcassette]" if scope is current_session().outside_blocks else "llm_cassette(...) or [tool.llmcassette]"
    )
    name = printable(_usual_name(host))
    if action == CALL_A_MODEL:
        options = f'To call this model live on every run, add passthrough=["{name}"] to {where}.'
    else:
        options = (
            f'If the test needs this host live, such as a database, add passthrough=["{name}"] to {where}; '
            f'if it is telemetry, add mute=["{name}"].'
        )
    return f"{options}\n{_why_caller_is_unpatched() or _WHAT_IS_RECORDED}"


def _why_caller_is_unpatched() -> str:
    """Empty unless an unpatched library is among the callers of this function."""
    frame: FrameType | None = sys._getframe() if unpatched else None
    while frame:
        module = str(frame.f_globals.get("__name__"))
        for name, words in unpatched.items():
            if module == name or module.startswith(f"{name}."):
                return words
        frame = frame.f_back
    return ""
