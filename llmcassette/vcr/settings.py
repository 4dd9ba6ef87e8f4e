"""A suite's vcrpy settings, and what they mean here."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from glob import escape
from importlib import import_module
from typing import Any

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.options import Options, parse_options

_LOCALHOST = ("localhost", "0.0.0.0", "127.0.0.1", "::1")
_HONOURED = frozenset(
    """
    filter_headers filter_query_parameters filter_post_data_parameters filter_nested_post_data_parameters
    filter_sensitive_data before_record before_record_request before_record_response ignore_hosts ignore_localhost
    record_mode allow_playback_repeats cassette_library_dir path_transformer decode_compressed_response allowed_hosts
    match_on additional_matchers serializer persister
    """.split()
)
_OURS = Options.model_fields.keys() - {"dir", "vcr", "vcr_plugin"}  # a mark or `vcr_config` may give these too
_BUILT_IN_MATCHERS = frozenset("method uri url scheme host port path query body raw_body".split())
_WHY_NOT = {
    "record_on_exception": "a failed test's calls always go to a .new file",
    "drop_unused_requests": "mode missing and `llmcassette prune` drop what is unused",
    "before_save_interaction": "it may hide secrets, so nothing is stored until it is a before_record_* hook",
}


class Vcr:
    """Takes the place of a `vcr.VCR`: the suite registers things on it, and sets its defaults as attributes."""

    def __init__(self, **defaults: Any) -> None:
        self.matchers: dict[str, Callable[[Any, Any], Any]] = {}
        self.serializers: dict[str, Any] = {}
        vars(self).update(defaults)

    @classmethod
    def like(cls, real: Any) -> "Vcr":
        """From a `vcr.VCR` that the suite built itself: all in which it differs from a new one."""
        plain = vars(import_module("vcr").VCR())
        made = cls(**{name: value for name, value in vars(real).items() if value != plain.get(name)})
        for name in ("matchers", "serializers"):
            setattr(made, name, {key: one for key, one in vars(real)[name].items() if one != plain[name].get(key)})
        return made

    def __getattr__(self, name: str) -> Any:
        """What nobody has set is empty, so that a hook can add to it."""
        if name not in _HONOURED:
            raise AttributeError(name)
        return ("method", "scheme", "host", "port", "path", "query") if name == "match_on" else ()

    def register_matcher(self, name: str, matcher: Callable[[Any, Any], Any]) -> None:
        self.matchers[name] = matcher

    def register_serializer(self, name: str, serializer: Any) -> None:
        self.serializers[name] = serializer

    def register_persister(self, persister: Any) -> None:
        self.persister = persister

    @property
    def defaults(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("matchers", "serializers")}

    def use_cassette(self, *args: Any, **kwargs: Any) -> Any:
        """A direct call is left to vcrpy."""
        real = import_module("vcr").VCR()
        vars(real).update(self.defaults)
        real.matchers.update(self.matchers)
        real.serializers.update(self.serializers)
        return real.use_cassette(*args, **kwargs)


class Settings:
    """Those of one test: the `Vcr` object's, under `vcr_config` and the marks."""

    def __init__(self, vcr: Vcr, config: Mapping[str, Any]) -> None:
        self.vcr = vcr
        self._values = vcr.defaults | dict(config)

    def get(self, name: str) -> Any:
        return self._values[name] if name in self._values else getattr(self.vcr, name, ())

    def set(self, name: str, value: Any) -> None:
        self._values[name] = value

    def path_for(self, name: str) -> str:
        path = os.fspath(self.get("path_transformer")(name) if self.get("path_transformer") else name)
        folder = os.fspath(self.get("cassette_library_dir") or "")
        return os.path.abspath(path if path.startswith(folder) else os.path.join(folder, path))

    @property
    def record_mode(self) -> str:
        mode = getattr(self.get("record_mode"), "value", self.get("record_mode")) or "none"
        if mode not in ("none", "once", "new_episodes", "all", "any", "rewrite"):
            raise CassetteConfigError(f"Unknown record_mode {mode!r}. It is none, once, new_episodes, all or rewrite.")
        return str(mode)

    @property
    def match_on(self) -> list[str]:
        return [*self.get("match_on"), *self.get("additional_matchers")]

    @property
    def custom_serializer(self) -> Any:
        return self.vcr.serializers.get(self.get("serializer") or "yaml")

    @property
    def may_store(self) -> bool:
        return not self.get("before_save_interaction")

    def ignores(self, host: str) -> bool:
        hosts = [*self.get("ignore_hosts"), *(_LOCALHOST if self.get("ignore_localhost") else ())]
        return any(one.fullmatch(host) if isinstance(one, re.Pattern) else one == host for one in hosts)

    def options(self) -> Options:
        hosts = [
            escape(host) for host in self.get("ignore_hosts") if isinstance(host, str) and host and "/" not in host
        ]
        # vcrpy says nothing of recordings that a test left unused.
        implied = Options(passthrough=tuple(hosts), on_unused="ignore")
        if self.get("allow_playback_repeats"):
            implied = implied.overridden_by(Options(repeat=True))
        ours = {name: value for name, value in self._values.items() if name in _OURS}
        return implied.overridden_by(parse_options(ours, "the vcr mark or vcr_config"))

    def not_honoured(self) -> Iterator[str]:
        """A sentence on each setting that has no effect on a file in our format."""
        for name in sorted(
            name for name in self._values.keys() - _HONOURED - _OURS if self._values[name] not in ((), None)
        ):
            yield f"{name}: {_WHY_NOT.get(name, 'llmcassette has no such setting')}"
        only_old = "it applies only to files still in vcrpy's format"
        for name in self.match_on:
            if name == "headers":
                yield f"match_on headers: {only_old}; name those that matter in match_headers"
            elif name in self.vcr.matchers or name not in _BUILT_IN_MATCHERS:
                yield f"the matcher {json.dumps(name)}: {only_old}; ignore and mask loosen the key"
        for name, value in (("persister", self.get("persister")), ("serializer", self.custom_serializer)):
            if value:
                yield f"the custom {name}: {only_old}, so whatever it hid must move to a before_record_* hook"


def with_suffix(suffix: str) -> Callable[[str], str]:
    return lambda path: os.fspath(path).removesuffix(suffix) + suffix
