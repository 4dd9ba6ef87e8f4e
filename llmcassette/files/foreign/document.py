"""Another recorder's file behind the same interface as one of ours, and which kinds of secret it holds."""

import copy
import re
from functools import cached_property
from pathlib import Path

from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.files.foreign.reader import Original, exchanges_of, read_foreign
from llmcassette.files.format.document import IMPORTED_TEST, Document
from llmcassette.files.format.limits import Damage, check_size
from llmcassette.files.format.parsing import format_error, merge_conflict
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import credentials_in_headers, credentials_in_url, looks_random, looks_secret
from llmcassette.redaction.stand_ins import stored_token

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

    def replacing(self, changes: dict[str, Recording | None]) -> Document:
        if self.imported.left_out:
            raise CassetteError(
                f"{self.path} also holds {' and '.join(self.imported.left_out)}, which llmcassette does not record, "
                "so it cannot be rewritten without loss."
            )
        return Document(self.path, {}).replacing({IMPORTED_TEST: self.imported.recording, **changes})
