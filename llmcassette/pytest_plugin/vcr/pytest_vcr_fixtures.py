"""The fixtures of pytest-vcr."""

from collections.abc import Iterator
from typing import Any

import pytest

from llmcassette.pytest_plugin.vcr import cassette, flag, is_named_after
from llmcassette.vcr.settings import Settings, Vcr, with_suffix


@pytest.fixture(scope="module")
def vcr_config() -> dict[str, Any]:
    return {}


@pytest.fixture(scope="module")
def vcr_cassette_dir(request: pytest.FixtureRequest) -> str:
    return str(request.node.path.parent / "cassettes")


@pytest.fixture
def vcr_cassette_name(request: pytest.FixtureRequest) -> str:
    return _name_after_test(request)


def _name_after_test(request: pytest.FixtureRequest) -> str:
    return f"{request.cls.__name__}.{request.node.name}" if request.cls else str(request.node.name)


def _from_mark_and_flags(request: pytest.FixtureRequest) -> dict[str, Any]:
    mark = request.node.get_closest_marker("vcr")
    mode = flag(request.config, "--vcr-record", "--vcr-record-mode", "--record-mode")
    return dict(mark.kwargs if mark else {}) | ({"record_mode": mode} if mode else {})


@pytest.fixture(scope="module")
def vcr(request: pytest.FixtureRequest, vcr_config: dict[str, Any], vcr_cassette_dir: str) -> Vcr:
    defaults = {"cassette_library_dir": vcr_cassette_dir, "path_transformer": with_suffix(".yaml")}
    return Vcr(**defaults | vcr_config | _from_mark_and_flags(request))


@pytest.fixture
def vcr_cassette(request: pytest.FixtureRequest, vcr: Any, vcr_cassette_name: str) -> Iterator[Any]:
    __tracebackhide__ = True
    if flag(request.config, "--disable-vcr"):
        yield None
        return
    settings = Settings(vcr if isinstance(vcr, Vcr) else Vcr.like(vcr), _from_mark_and_flags(request))
    paths = [settings.path_for(vcr_cassette_name)]
    has_own_name = is_named_after(vcr_cassette_name, _name_after_test(request))
    yield from cassette(request, settings, paths, has_own_name=has_own_name)


@pytest.fixture(autouse=True)
def _vcr_marker(request: pytest.FixtureRequest) -> None:
    __tracebackhide__ = True
    if request.node.get_closest_marker("vcr"):
        request.getfixturevalue("vcr_cassette")
