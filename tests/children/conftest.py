import ssl
from functools import partial

import pytest
import trustme

from llmcassette.children.variables import NETWORK_VARIABLES
from tests.support.server import Server


@pytest.fixture(autouse=True)
def _plain_network(monkeypatch, tmp_path):
    for name in (*NETWORK_VARIABLES, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    # Each child would spend most of its time on loading the system's roots.
    trustme.CA().cert_pem.write_to_path(roots := str(tmp_path / "system-roots.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", roots)


@pytest.fixture
def record(record):
    return partial(record, subprocesses=True)


@pytest.fixture
def replay(replay):
    return partial(replay, subprocesses=True)


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """A server on TLS, with roots that the user has set."""
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "localhost", "models.invalid").configure_cert(context)
    authority.cert_pem.write_to_path(roots := str(tmp_path / "roots.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", roots)
    running = Server(context)
    yield running
    running.stop()
