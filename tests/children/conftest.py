from functools import partial

import pytest
import trustme

from llmcassette.children.variables import NETWORK_VARIABLES
from tests.children.programs import secure_server


@pytest.fixture(autouse=True)
def _plain_network(monkeypatch, tmp_path):
    for name in (*NETWORK_VARIABLES, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_PROFILE"):
        monkeypatch.delenv(name, raising=False)
    # Each child would spend most of its time on loading the system's roots.
    trustme.CA().cert_pem.write_to_path(roots := str(tmp_path / "system-roots.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", roots)


@pytest.fixture
def subprocesses(request):
    """The option's value for `record` and `replay`, which a test file may set."""
    return getattr(request.module, "SUBPROCESSES", True)


@pytest.fixture
def record(record, subprocesses):
    return partial(record, subprocesses=subprocesses)


@pytest.fixture
def replay(replay, subprocesses):
    return partial(replay, subprocesses=subprocesses)


@pytest.fixture
def secure(tmp_path, monkeypatch):
    """A server on TLS, with roots that the user has set."""
    running = secure_server(roots := str(tmp_path / "roots.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", roots)
    yield running
    running.stop()
