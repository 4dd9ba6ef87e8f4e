import socket

import pytest

from llmcassette.transports import backstop
from tests.clients.libraries import LIBRARIES
from tests.support.server import Server


@pytest.fixture(params=LIBRARIES)
def open_(request):
    return LIBRARIES[request.param]


@pytest.fixture
def proxy():
    """A second server. It answers a forwarded request itself, and turns down every tunnel."""
    running = Server()
    yield running
    running.stop()


@pytest.fixture
def dead_url():
    """Refuses connections. A stopped server's port would not do, since another process may take it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture
def far_away(monkeypatch):
    """Makes the backstop take loopback hosts for remote ones, so that no test needs a host that really is."""

    def narrow(*hosts):
        real = backstop.is_loopback
        monkeypatch.setattr(backstop, "is_loopback", lambda host: host not in hosts and real(host))

    return narrow
