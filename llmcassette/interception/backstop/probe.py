"""Finds out whether an unfamiliar httpx transport sends its request over the network, or answers it in process.

Nothing in its class says which. So it is run, and stopped before its first byte if it turns to the request's server.
"""

import errno
from contextvars import ContextVar

from llmcassette.base.urls import host_and_port, is_this_machine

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
