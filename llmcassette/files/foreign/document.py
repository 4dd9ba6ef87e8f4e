"""Another recorder's file, behind the same interface as one of ours."""

import copy
from functools import cached_property
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording
from llmcassette.files.foreign.found_secrets import kinds_in
from llmcassette.files.foreign.reader import read_foreign
from llmcassette.files.format.damage import format_error, merge_conflict
from llmcassette.files.format.document import IMPORTED_TEST, Document
from llmcassette.files.format.limits import Damage, check_size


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
