"""Rewriting another recorder's cassette in our format, once it is proven to replay the same."""

import json
from dataclasses import dataclass, replace

from llmcassette.base.bodies import encode_body
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording, Response
from llmcassette.base.options import DEFAULT_OPTIONS, Options
from llmcassette.files.foreign.document import ForeignDocument, needs_revoking
from llmcassette.files.foreign.reader import Original
from llmcassette.files.format.document import IMPORTED_TEST, Document
from llmcassette.guards.guards import aliases_in
from llmcassette.matching.canonical import with_key
from llmcassette.matching.decoding import decode_request, plain_content
from llmcassette.matching.finder import Finder
from llmcassette.redaction.scrubber import Scrubber
from llmcassette.redaction.secrets import REDACTION_PREFIX


@dataclass(frozen=True, slots=True)
class Converted:
    recording: Recording
    old_size: int
    new_size: int  # with the payload files that it needs
    aliases: set[str]
    had_secrets: bool


def convert(old: ForeignDocument, options: Options) -> Converted:
    """What `old` becomes in our format. Nothing is written."""
    for number, original in enumerate(old.imported.originals, 1):
        if cause := plain_content(original.wire)[1]:
            raise CassetteError(f"{old.path}: request {number} cannot be searched for secrets: {cause}.")
    # Only `redact` shapes what is stored. The others would loosen the proof below.
    options = DEFAULT_OPTIONS.model_copy(update={"redact": options.redact})
    recording = _redacted(old.imported.recording, options)
    new = old.replacing({IMPORTED_TEST: recording})
    _check_replay(old, recording, Document.parse(old.path, new.content, new.new_blobs.__getitem__), options)
    new_size = len(new.content) + sum(map(len, new.new_blobs.values()))
    aliases = aliases_in(recording.exchanges)
    had_secrets = needs_revoking(old.secret_kinds) or recording is not old.imported.recording
    return Converted(recording, len(old.content), new_size, aliases, had_secrets)


def _redacted(recording: Recording, options: Options) -> Recording:
    """Without the matches of the project's own patterns, which reading the file knew nothing of."""
    scrubber = Scrubber(options)
    scrubber.redactor.reserve_numbers(repr(recording))
    if not options.redact or all(map(scrubber.is_clean, recording.exchanges)):
        return recording
    exchanges = map(scrubber.again, recording.exchanges)
    return replace(recording, exchanges=list(map(with_key, exchanges)))


def _check_replay(old: ForeignDocument, recording: Recording, new: Document, options: Options) -> None:
    """Ask the new file for each original request, as a test would, and compare with the original response."""
    scrubber = Scrubber(options)
    finder = Finder(list(new.recordings.values()), options, scrubber, has_redactions=True)
    for original in old.imported.originals:
        scrubber.note(original.wire)
    for number, original in enumerate(old.imported.originals):
        found = finder.take(decode_request(original.wire), original.wire)
        if found is None or not (
            _is_same(finder.pool.exchanges[found].response, original, recording.exchanges[number].response)
        ):
            raise CassetteError(f"{old.path}: call {number + 1} would not replay the same once converted.")


def _is_same(response: Response, original: Original, redacted: Response) -> bool:
    if response.status != original.response.status:
        return False
    replayed = b"".join(encode_body(response.body))
    if REDACTION_PREFIX.encode() in replayed:  # the bytes had to change
        return replayed == b"".join(encode_body(redacted.body))
    if isinstance(response.body, dict | list):
        return json.dumps(json.loads(replayed)) == json.dumps(json.loads(original.content))
    return replayed == original.content
