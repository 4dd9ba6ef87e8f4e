"""Which other recordings hold a request that missed."""

import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from llmcassette.base.errors import CassetteError
from llmcassette.base.ids import RecordingId
from llmcassette.files.format.document import SUFFIXES
from llmcassette.files.storage import read_document
from llmcassette.recorder.config import RecorderConfig

MOST_FILES_SEARCHED = 5000
_MOST_FILES_READ = 20
_KEY = re.compile(rb'key"?: "?([0-9a-f]{64})')


class Holder(NamedTuple):
    file: Path
    test: RecordingId
    still_exists: bool  # as far as its source file shows


def holders_of(keys: set[str], config: RecorderConfig) -> list[Holder]:
    """Those of other tests. One with this test's name comes first, since a test that was moved keeps that."""
    folder = config.root / config.options.dir
    candidates = folder.rglob("*") if config.path.is_relative_to(folder) else config.path.parent.glob("*")
    files = []
    with suppress(OSError):
        for path in islice(candidates, MOST_FILES_SEARCHED):
            if path.suffix in SUFFIXES and path.is_file() and keys & _keys_in(path, path.stat().st_mtime_ns):
                files.append(path)
    files.sort(key=lambda path: (path != config.path, path.name != config.path.name, path))
    own = config.id.first_block
    holders = []
    for path in files[:_MOST_FILES_READ]:
        with suppress(CassetteError):
            document = read_document(path)
            for recording_id, recording in document.recordings.items() if document else ():
                test = RecordingId.parse(recording_id).first_block
                if (test, path) != (own, config.path) and any(one.key in keys for one in recording.exchanges):
                    holders.append(Holder(path, test, test != own and _still_exists(test, config.root)))
    return sorted(holders, key=lambda holder: holder.test.name != own.name)


@lru_cache(maxsize=MOST_FILES_SEARCHED)
def _keys_in(path: Path, _modified: int) -> set[str]:
    return {key.decode() for key in _KEY.findall(path.read_bytes())}


def _still_exists(test: RecordingId, root: Path) -> bool:
    function = test.function.removeprefix("fixture ")
    try:
        source = (root / test.file).read_bytes()
    except (OSError, ValueError):
        return False
    return function == "main" or bool(re.search(rb"\bdef %s\b" % re.escape(function.encode()), source))
