"""Rewriting another recorder's cassette in our format, once it is proven to replay the same."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from llmcassette import providers
from llmcassette.base.bodies import encode_body
from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording, Response
from llmcassette.base.modes import Mode
from llmcassette.base.options import DEFAULT_OPTIONS, Options
from llmcassette.matching.canonical import request_key
from llmcassette.matching.scrubber import Scrubber, decode_request
from llmcassette.matching.secrets import MARKER_PREFIX
from llmcassette.recorder.player import Player
from llmcassette.recorder.setting import Setting
from llmcassette.storage.document import IMPORTED_TEST, Document, ForeignDocument
from llmcassette.storage.files import read_document, update
from llmcassette.storage.foreign import Original, is_foreign


@dataclass(frozen=True, slots=True)
class Converted:
    calls: int
    old_size: int
    new_size: int  # with the payload files that it needs
    aliases: set[str]
    had_secrets: bool


def convert(path: Path, options: Options, *, write: bool, must_be_cassette: bool) -> Converted | None:
    """None if there is nothing to convert: the file is ours already, or is no cassette and need not be one."""
    if not must_be_cassette and not is_foreign(path.read_bytes()):
        return None
    old = read_document(path.absolute())
    if not isinstance(old, ForeignDocument):
        return None
    # Only `redact` shapes what is stored. The others would loosen the proof below.
    options = DEFAULT_OPTIONS.model_copy(update={"redact": options.redact})
    recording = _redacted(old.imported.recording, options)
    new = old.replacing({IMPORTED_TEST: recording})
    _check_replay(old, recording, Document.parse(old.path, new.content, new.new_blobs.__getitem__), options)
    new_size = len(new.content) + sum(map(len, new.new_blobs.values()))

    def if_unchanged(current: Document) -> dict[str, Recording | None]:
        if current.content != old.content:
            raise CassetteError(f"{path} changed while it was being converted.")
        return {IMPORTED_TEST: recording}

    if write:
        update(old.path, if_unchanged)
    requests = [exchange.request for exchange in recording.exchanges]
    aliases = {
        name
        for request in requests
        for _, name in providers.named_models(request)
        if providers.judge(request, name).kind == "alias"
    }
    had_secrets = old.foreign_secrets or recording is not old.imported.recording
    return Converted(len(requests), len(old.content), new_size, aliases, had_secrets)


def _redacted(recording: Recording, options: Options) -> Recording:
    """Without the matches of the project's own patterns, which reading the file knew nothing of."""
    scrubber = Scrubber(options)
    scrubber.redactor.reserve_markers(repr(recording))
    if not options.redact or all(map(scrubber.is_clean, recording.exchanges)):
        return recording
    exchanges = map(scrubber.again, recording.exchanges)
    return replace(recording, exchanges=[replace(one, key=request_key(one.request)) for one in exchanges])


def _check_replay(old: ForeignDocument, recording: Recording, new: Document, options: Options) -> None:
    """Ask the new file for each original request, as a test would, and compare with the original response."""
    scrubber = Scrubber(options)
    setting = Setting(old.path, old.path.parent, IMPORTED_TEST, Mode.REPLAY, options, str, [], [])
    player = Player(setting, new, scrubber)
    for original in old.imported.originals:
        scrubber.note(original.wire)
    for number, original in enumerate(old.imported.originals):
        found = player.find(decode_request(original.wire), original.wire)
        if not (found and _is_same(found.response, original, recording.exchanges[number].response)):
            raise CassetteError(f"{old.path}: call {number + 1} would not replay the same once converted.")


def _is_same(response: Response, original: Original, redacted: Response) -> bool:
    if response.status != original.response.status:
        return False
    replayed = b"".join(encode_body(response.body))
    if MARKER_PREFIX.encode() in replayed:  # the bytes had to change
        return replayed == b"".join(encode_body(redacted.body))
    if isinstance(response.body, dict | list):
        return json.dumps(json.loads(replayed)) == json.dumps(json.loads(original.content))
    return replayed == original.content
