"""The fixtures of pytest-recording."""

import hashlib
import os
from collections.abc import Iterator
from typing import Any

import pytest

from llmcassette.api.naming import root_of
from llmcassette.base.project import project_options
from llmcassette.files.foreign import plugin_file_name
from llmcassette.pytest_plugin.vcr import cassette, flag, is_named_after
from llmcassette.vcr.network import BlockedNetwork
from llmcassette.vcr.settings import Settings, Vcr, with_suffix

_LONGEST_NAME = 255


@pytest.fixture(scope="session")
def record_mode(request: pytest.FixtureRequest) -> str:
    return str(flag(request.config, "--record-mode") or "none")


@pytest.fixture(scope="session")
def disable_recording(request: pytest.FixtureRequest) -> bool:
    return bool(flag(request.config, "--disable-recording"))


@pytest.fixture
def vcr_config() -> dict[str, Any]:
    return {}


@pytest.fixture
def vcr_markers(request: pytest.FixtureRequest) -> list[pytest.Mark]:
    return list(request.node.iter_markers("vcr"))


@pytest.fixture(scope="module")
def vcr_cassette_dir(request: pytest.FixtureRequest) -> str:
    return str(request.node.path.parent / "cassettes" / request.node.path.stem)


@pytest.fixture
def default_cassette_name(request: pytest.FixtureRequest) -> str:
    mark = request.node.get_closest_marker("default_cassette")
    return str(mark.args[0]) if mark else _name_after_test(request)


def _name_after_test(request: pytest.FixtureRequest) -> str:
    name = f"{request.cls.__name__}::{request.node.name}" if request.cls else request.node.name
    return plugin_file_name(name).removesuffix(".yaml")


def _network_setting(request: pytest.FixtureRequest, name: str) -> Any:
    mark = request.node.get_closest_marker("block_network")
    from_flag = flag(request.config, f"--{name.replace('_', '-')}")
    return (mark and mark.kwargs.get(name)) or from_flag or request.getfixturevalue("vcr_config").get(name)


@pytest.fixture
def allowed_hosts(request: pytest.FixtureRequest) -> Any:
    hosts = _network_setting(request, "allowed_hosts")
    return hosts.split(",") if isinstance(hosts, str) else hosts


@pytest.fixture
def allow_private_ips(request: pytest.FixtureRequest) -> bool:
    return bool(_network_setting(request, "allow_private_ips"))


def _config(request: pytest.FixtureRequest, vcr_markers: list[pytest.Mark]) -> dict[str, Any]:
    config = dict(request.getfixturevalue("vcr_config"))
    for mark in reversed(vcr_markers):
        config.update(mark.kwargs)
    return config


@pytest.fixture(autouse=True)
def block_network(request: pytest.FixtureRequest, vcr_markers: list[pytest.Mark]) -> Iterator[None]:
    is_blocked = request.node.get_closest_marker("block_network") or flag(request.config, "--block-network")
    if is_blocked and vcr_markers:  # a test that may record needs the network
        mode = flag(request.config, "--record-mode") or _config(request, vcr_markers).get("record_mode", "none")
        is_blocked = mode == "none"
    if not is_blocked:
        yield
        return
    hosts, allows_private = request.getfixturevalue("allowed_hosts"), request.getfixturevalue("allow_private_ips")
    passthrough = project_options(root_of(request.node.path)).passthrough
    with BlockedNetwork(hosts or (), passthrough, allows_private=allows_private).in_force():
        yield


@pytest.fixture(autouse=True)
def vcr(request: pytest.FixtureRequest, vcr_markers: list[pytest.Mark], disable_recording: bool) -> Iterator[Any]:
    __tracebackhide__ = True
    if disable_recording or not vcr_markers:
        yield None
        return
    config = _config(request, vcr_markers)
    folder, name = request.getfixturevalue("vcr_cassette_dir"), request.getfixturevalue("default_cassette_name")
    suffix = f".{config.get('serializer', 'yaml')}"
    defaults = Vcr(
        path_transformer=with_suffix(suffix),
        cassette_library_dir=folder,
        record_mode=request.getfixturevalue("record_mode"),
    )
    request.config.hook.pytest_recording_configure(config=request.config, vcr=defaults)
    settings = Settings(defaults, config)
    more = [os.path.abspath(os.path.join(folder, path)) for mark in vcr_markers for path in mark.args]
    paths = [settings.path_for(_short_enough(str(name), config.get("serializer", ".yaml"))), *more]
    is_chosen = request.node.get_closest_marker("default_cassette") and name != _name_after_test(request)
    has_own_name = not is_chosen and is_named_after(name, _name_after_test(request))
    yield from cassette(request, settings, paths, has_own_name=has_own_name)


def _short_enough(name: str, suffix: str) -> str:
    """Shortened just as pytest-recording does it, or the file would not be found."""
    if len(name) + len(suffix) <= _LONGEST_NAME:
        return name
    digest = hashlib.md5(name.encode(), usedforsecurity=False).hexdigest()
    return f"{name[: _LONGEST_NAME - len(suffix) - len(digest) - 3]}...{digest}"
