"""A file that is still in vcrpy's format: read and matched by the suite's own settings, and as we would store it."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.exchange import Exchange, Request, Response, WireRequest
from llmcassette.base.options import Options
from llmcassette.files.foreign import Original, is_ours, is_stand_in, originals_in, parse_foreign
from llmcassette.files.format.document import SUFFIXES
from llmcassette.files.format.limits import Damage, check_size
from llmcassette.files.format.parsing import format_error
from llmcassette.matching.canonical import with_key
from llmcassette.matching.decoding import decode_request
from llmcassette.matching.masks import Masker
from llmcassette.redaction.redactor import Redactor
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.vcr.filters import Filters
from llmcassette.vcr.messages import wire_of
from llmcassette.vcr.settings import Settings

# What each of vcrpy's own matchers compares.
_TRAITS: dict[str, Callable[[Any], Any]] = {
    "method": lambda request: request.method.upper(),
    "scheme": lambda request: request.scheme,
    "host": lambda request: request.host,
    "port": lambda request: request.port,
    "path": lambda request: request.path or "/",
    "query": lambda request: request.query,
    "uri": lambda request: (request.scheme, request.host, request.port, request.path or "/", request.query),
    "body": lambda request: decode_request(wire_of(request)).body,
    # Transports see a request before its library has added the last few headers.
    "headers": lambda request: {
        name: value for name, value in wire_of(request).headers.items() if name not in ("host", "content-length")
    },
}
_TRAITS |= {"url": _TRAITS["uri"], "raw_body": _TRAITS["body"]}


def our_path(path: Path) -> Path:
    """Where the file in our format is. It takes the old one's place, unless that has a name such as `a.yaml.gz`."""
    if path.suffix.lower() in SUFFIXES:
        return path
    shorter = path.with_suffix("")
    if shorter.suffix.lower() in SUFFIXES and (not shorter.exists() or is_ours(shorter.read_bytes())):
        return shorter
    return path.with_name(f"{path.name}.yaml")


class Interaction(NamedTuple):
    """Both halves have been through the suite's filters, which vcrpy also applies to what it loads."""

    request: Any
    response: Response
    recorded: str


class OldFile:
    def __init__(self, path: Path, content: bytes | None, originals: list[Original], settings: Settings) -> None:
        self.path = path
        self.content = content  # None if a persister keeps the recording elsewhere, or there is none
        self.originals = originals
        self.play_counts: Counter[int] = Counter()
        self._settings = settings
        filters = Filters(settings)
        loaded = (
            Interaction(request, response, one.recorded)
            for one in originals
            if (request := filters.request(one.wire)) is not None
            if (response := filters.response(one.response, one.wire, one.content)) is not None
        )
        self.interactions = list(loaded)

    @classmethod
    def at(cls, path: Path, settings: Settings) -> "OldFile | None":
        """None if the file is ours, or if there is no recording."""
        content = path.read_bytes() if path.is_file() else None
        if content is not None and is_ours(content):
            return None
        if (ours := our_path(path)) != path and ours.is_file() and is_ours(ours.read_bytes()):
            return None
        try:
            check_size(content or b"")
            data = _load(path, content, settings)
            return None if data is None else cls(path, content, originals_in(data), settings)
        except Damage as damage:
            raise format_error(path, content or b"", damage) from None

    @classmethod
    def all_at(cls, paths: list[Path], settings: Settings) -> list["OldFile"]:
        return [file for path in paths if (file := cls.at(path, settings))]

    def matching(self, request: Any) -> Iterator[int]:
        """The places of the interactions that match, and that have not been played. vcrpy plays the first."""
        for place, stored in enumerate(self.interactions):
            if self.play_counts[place] and not self._settings.get("allow_playback_repeats"):
                continue
            if all(self._matches(name, request, stored.request) for name in self._settings.match_on):
                yield place

    def _matches(self, name: str, request: Any, stored: Any) -> bool:
        if custom := self._settings.vcr.matchers.get(name):
            try:
                return (result := custom(request, stored)) is None or bool(result)
            except AssertionError:
                return False
        if name not in _TRAITS:
            raise CassetteConfigError(f"match_on names the matcher {name!r}, which is not registered.")
        return bool(_TRAITS[name](request) == _TRAITS[name](stored))


def _load(path: Path, content: bytes | None, settings: Settings) -> Any:
    serializer = settings.custom_serializer
    if persister := settings.get("persister"):
        serializer = serializer or import_module(f"vcr.serializers.{settings.get('serializer') or 'yaml'}serializer")
        try:
            requests, responses, *_ = persister.load_cassette(str(path), serializer=serializer)
        except (FileNotFoundError, ValueError):  # how persisters say that there is none
            return None
        pairs = zip(requests, responses, strict=False)
        return {"interactions": [{"request": asked._to_dict(), "response": answered} for asked, answered in pairs]}
    if content is None:
        return None
    return serializer.deserialize(content.decode("utf-8-sig")) if serializer else parse_foreign(content)


def stored_form(interaction: Interaction, options: Options, redactor: Redactor) -> Exchange:
    scrubber, wire = Scrubber(options, redactor), wire_of(interaction.request)
    # What a filter wrote over a key may stand in the URL or the body too, and a replay would not take it for a secret.
    stand_ins = set(filter(is_stand_in, wire.headers.values()))
    sent, received = (
        {name: value for name, value in message.headers.items() if value not in stand_ins}
        for message in (wire, interaction.response)
    )
    scrubber.note(WireRequest(wire.method, wire.url, sent, b""))
    request = scrubber.redactor.request(decode_request(wire, options.match_headers))
    response = scrubber.response(replace(interaction.response, headers=received), request, sent)
    return with_key(Exchange(request, response, recorded=interaction.recorded, key_version=1))


def comparable(old: Exchange, today: Request) -> Request:
    """`today` without the headers that `old` lacks, which proves nothing: suites filter headers out."""
    return replace(today, headers={name: value for name, value in today.headers.items() if name in old.request.headers})


def is_another_request(old: Exchange, today: Request, masker: Masker) -> bool:
    key = masker.comparable_with([old]).request_key
    return key(old.request) != key(comparable(old, today))
