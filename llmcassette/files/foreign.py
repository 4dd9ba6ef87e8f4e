"""Cassettes of vcrpy and cassetter, behind the same interface as ours, and which kinds of secret they hold.

Neither package is imported, and no Python tag in their YAML is run. What is read is redacted like a live call.
"""

import copy
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from llmcassette.base.bodies import decode_response_body
from llmcassette.base.clock import real_time
from llmcassette.base.compression import NeedsPackage, decoded
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Recording, Response, WireRequest
from llmcassette.base.headers import merged
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.base.urls import host_and_port
from llmcassette.files.format.codec import RecordingPacker
from llmcassette.files.format.document import IMPORTED_TEST, Document
from llmcassette.files.format.limits import Damage, check_size
from llmcassette.files.format.parsing import format_error, merge_conflict
from llmcassette.matching.canonical import with_key
from llmcassette.matching.decoding import decode_request
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import credentials_in_headers, credentials_in_url, looks_random, looks_secret
from llmcassette.redaction.stand_ins import stored_token

_INTERACTIONS = re.compile(
    rb'^(?:\xef\xbb\xbf)?interactions:|^\s*(?:\{\s*)?(?:"version": ?\d+,\s*)?"interactions":', re.MULTILINE
)
_OURS = re.compile(rb'^(?:\xef\xbb\xbf)?llmcassette:|\A\W*llmcassette":', re.MULTILINE)
_CASSETTER = re.compile(
    rb"^ {2,4}recorded_at: |^ {6,8}type: (?:json|binary|none)\r?\n {2,8}(?:content|response|recorded_at)", re.MULTILINE
)


@dataclass(slots=True)
class Original:
    """An interaction as the file has it, secrets included."""

    wire: WireRequest
    response: Response
    content: bytes  # the response's body, decompressed
    recorded: str


@dataclass(slots=True)
class Imported:
    recording: Recording  # redacted, and keyed
    originals: list[Original]
    left_out: list[str]  # the kinds of traffic in the file that are not HTTP


def is_ours(content: bytes) -> bool:
    return _OURS.search(content) is not None


def is_foreign(content: bytes) -> bool:
    return not is_ours(content) and _INTERACTIONS.search(content) is not None


def plugin_file_name(test: str) -> str:
    """The file that pytest-recording gives a test such as `TestShop::test_refund[a/b]`."""
    function, bracket, case = test.partition("[")
    return re.sub(r"""[<>?%*:|"'/\\]""", "-", ".".join(function.split("::")[-2:]) + bracket + case) + ".yaml"


def as_url(uri: str) -> str:
    """A suite's hook may put any text in the place of a URL, as LangChain's does."""
    return uri if host_and_port(uri)[0] else f"https://hidden.invalid/{uri.lstrip('/')}"


def read_foreign(content: bytes) -> Imported:
    tool = "cassetter" if _CASSETTER.search(content) else "vcrpy"
    data = parse_foreign(content)
    originals = originals_in(data, tool)
    recording = Recording(exchanges_of(originals, Scrubber(DEFAULT_OPTIONS)), imported_from=tool)
    left_out = [name for name in data if name.endswith("_interactions") and data[name]]
    return Imported(recording, originals, left_out)


def parse_foreign(content: bytes) -> Any:
    from llmcassette.files.format.yaml_reader import read_foreign_yaml  # PyYAML is slow to import

    try:
        is_json = content.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{")
        return (
            json.loads(content) if is_json else read_foreign_yaml(content, is_yaml_1_2=bool(_CASSETTER.search(content)))
        )
    except (ValueError, RecursionError) as error:
        raise Damage(f"it is not valid JSON ({error})", line=getattr(error, "lineno", 1)) from None


def originals_in(data: Any, tool: str = "vcrpy") -> list[Original]:
    interactions = data.get("interactions") if isinstance(data, dict) else None
    if not isinstance(interactions, list):
        raise Damage(f"it looks like a {tool} cassette, but is truncated or has no list of interactions", line=1)
    return [_original(interaction, index, tool) for index, interaction in enumerate(interactions)]


def exchanges_of(originals: list[Original], scrubber: Scrubber) -> list[Exchange]:
    for original in originals:
        scrubber.note(original.wire)
    exchanges = []
    for original in originals:
        request = scrubber.redactor.request(decode_request(original.wire))
        response = scrubber.response(original.response, request, original.wire.headers)
        # Other recorders filter headers, so an absent one proves nothing. That is so under key version 1 too.
        exchanges.append(Exchange(request, response, recorded=original.recorded, key_version=1))
    # A token that one response issues may have shown in an earlier one.
    exchanges = [with_key(scrubber.again(exchange)) for exchange in exchanges]
    for exchange, following in pairwise(exchanges):
        exchange.retried = exchange.key == following.key and _is_retried(exchange.response.status or 0)
    return exchanges


def _is_retried(status: int) -> bool:
    return status in (408, 409, 429) or status >= 500


def _original(interaction: Any, index: int, tool: str) -> Original:
    name, at = f"interaction {index + 1} of this {tool} cassette", ("interactions", index)
    try:
        return _read_interaction(interaction)
    except NeedsPackage as package:
        advice = f'Run `pip install "{package}"`.'
        raise Damage(f"{name} is compressed, and the package that reads it is missing", at=at, advice=advice) from None
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise Damage(f"{name} is not valid: {cause}", at=at) from None


def _read_interaction(interaction: dict[str, Any]) -> Original:
    asked, answered = interaction["request"], interaction["response"]
    if not isinstance(asked["uri"], str) or not asked["uri"]:
        raise ValueError("its `uri` is not a URL")
    wire = WireRequest(asked["method"].upper(), as_url(asked["uri"]), _headers(asked), _content(asked))
    status = answered["status_code"] if "status_code" in answered else answered["status"]
    code = int(status["code"] if isinstance(status, dict) else status)
    if not 100 <= code <= 999:
        raise ValueError(f"{code} is not an HTTP status")
    headers = _headers(answered)
    content = decoded(_content(answered), headers.get("content-encoding", ""))
    if "parsed_body" in answered:
        headers.setdefault("content-type", "application/json")
    response = Response(code, headers, decode_response_body(headers.get("content-type", ""), content))
    return Original(wire, response, content, _recorded(interaction, response))


def _headers(message: dict[str, Any]) -> dict[str, str]:
    return merged(
        (name, value if isinstance(value, bytes) else str(value))
        for name, values in (message.get("headers") or {}).items()
        for value in (values if isinstance(values, list) else [values])
    )


def _content(message: dict[str, Any]) -> bytes:
    if "parsed_body" in message:  # pydantic-ai's serializer
        return json.dumps(message["parsed_body"]).encode()
    body = message["content"] if "status_code" in message else message.get("body")  # vcrpy's older httpx layout
    if isinstance(body, dict):
        kind = body.get("type") if body.keys() <= {"type", "content"} else None  # cassetter's
        if kind == "json":
            return json.dumps(body.get("content")).encode()
        if kind == "binary":
            return bytes.fromhex(body.get("content") or "")
        if kind in ("text", "none"):
            body = body.get("content")
        elif body.keys() == {"string"}:
            body = body["string"]
    if body is None or isinstance(body, bytes):
        return body or b""
    # vcrpy keeps aiohttp's `json=` or `data=` argument as it is, and the latter may hold files.
    text = body if isinstance(body, str) else json.dumps(body, default=lambda file: file.decode("latin-1"))
    return text.encode("utf-8", "surrogateescape")


def _recorded(interaction: dict[str, Any], response: Response) -> str:
    try:
        stamp = interaction.get("recorded_at")
        when = datetime.fromisoformat(stamp) if stamp else parsedate_to_datetime(response.headers.get("date", ""))
        return when.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    except (ValueError, TypeError, OverflowError):
        return ""


# Which kinds of secret another recorder's file holds. Only some are worth revoking.

KEY = "a key or token that a request carried"
IN_BODY = "a secret in a body"
COOKIE = "a cookie"
EXPIRED = "an expired token"
HARMLESS = frozenset({COOKIE, EXPIRED})
# What people have these tools write in place of a secret.
_SCRUBBED = re.compile(r"filter|redact|scrub|dummy|fake|placeholder|xxxx|\*\*\*", re.IGNORECASE)
_MADE_UP = re.compile(r"(?<![a-z])(?:test|mock|example|your|value)(?![a-z])", re.IGNORECASE)


def kinds_in(originals: list[Original]) -> set[str]:
    keys: set[str] = set()
    cookies: set[str] = set()
    for original in originals:
        headers = dict(original.wire.headers)
        jar = {"cookie": headers.pop("cookie", ""), "set-cookie": original.response.headers.get("set-cookie", "")}
        cookies.update(credentials_in_headers(jar))
        keys.update(credentials_in_headers(headers), credentials_in_url(original.wire.url))
    scrubber = Scrubber(DEFAULT_OPTIONS)
    exchanges_of(originals, scrubber)
    holds = {
        KEY: any(map(_still_works, keys)),
        COOKIE: any(map(_is_real, cookies)),
        IN_BODY: scrubber.redactor.has_removed(lambda value: _still_works(value) and value not in keys | cookies),
        EXPIRED: any(map(_has_expired, keys)) or scrubber.redactor.has_removed(_has_expired),
    }
    return {kind for kind in holds if holds[kind]}


def needs_revoking(kinds: set[str]) -> bool:
    return bool(kinds - HARMLESS)


def is_stand_in(value: str) -> bool:
    return _SCRUBBED.search(value) is not None and not looks_random(value)


def _still_works(value: str) -> bool:
    return _is_real(value) and not _has_expired(value)


def _has_expired(value: str) -> bool:
    """Only a JSON Web Token says when it does."""
    token = stored_token(value, now=0)
    expiry = token and token["claims"].get("exp")
    return isinstance(expiry, int | float) and 0 < expiry < real_time()


def _is_real(value: str) -> bool:
    return looks_secret(value) and not _SCRUBBED.search(value) and (looks_random(value) or not _MADE_UP.search(value))


class ForeignDocument(Document):
    """A cassette of vcrpy or cassetter. They do not say which test made what, so any test may borrow from it."""

    def __init__(self, path: Path, content: bytes) -> None:
        super().__init__(path, {IMPORTED_TEST: None}, content)
        try:
            check_size(content)
            imported = self.imported = read_foreign(content)
        except Damage as damage:
            raise format_error(path, content, merge_conflict(content, "Keep one side of it.") or damage) from None
        self.imported_from = imported.recording.imported_from

    @cached_property
    def secret_kinds(self) -> set[str]:
        return kinds_in(self.imported.originals)

    def recording(self, test: str) -> Recording | None:
        return copy.deepcopy(self.imported.recording) if test == IMPORTED_TEST else None

    def blob_names(self) -> set[str]:
        return set()

    def replacing(
        self,
        changes: dict[str, Recording | None],
        packer: RecordingPacker | None = None,
        comments_of: Iterable[Document] = (),
    ) -> Document:
        if self.imported.left_out:
            raise CassetteError(
                f"{self.path} also holds {' and '.join(self.imported.left_out)}, which llmcassette does not record, "
                "so it cannot be rewritten without loss."
            )
        return Document(self.path, {}).replacing(
            {IMPORTED_TEST: self.imported.recording, **changes}, packer, comments_of
        )
