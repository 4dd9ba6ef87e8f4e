import ssl

import pytest
import trustme

from llmcassette.base import urls
from tests.interception.libraries import LIBRARIES
from tests.support.server import Server


@pytest.fixture(params=LIBRARIES)
def open_(request):
    return LIBRARIES[request.param]


@pytest.fixture
def far_away(monkeypatch):
    """Makes the backstop take loopback hosts for remote ones, so that no test needs a host that really is."""

    def narrow(*hosts):
        real = urls.is_loopback
        monkeypatch.setattr(urls, "is_loopback", lambda host: host not in hosts and real(host))

    return narrow


@pytest.fixture
def secure(tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(roots := str(tmp_path / "roots.pem"))
    server = Server(context)
    yield server, roots
    server.stop()
