import pytest

from llmcassette.base import urls
from tests.interception.libraries import LIBRARIES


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
