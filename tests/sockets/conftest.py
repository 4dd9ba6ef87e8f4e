import pytest

from llmcassette.base import urls
from llmcassette.recorder.sockets import replayed
from tests.sockets.servers import Realtime, SocketServer


@pytest.fixture
def serve():
    servers = []

    def start(handler, **options):
        servers.append(SocketServer(handler, **options))
        return servers[-1]

    yield start
    for server in servers:
        server.stop()


@pytest.fixture
def realtime(serve):
    return serve(Realtime())


@pytest.fixture
def remote(monkeypatch):
    """Loopback counts as another machine, so that a WebSocket which is no model's is recorded."""
    monkeypatch.setattr(urls, "is_loopback", lambda host: False)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(replayed, "PATIENCE", 0.1)
