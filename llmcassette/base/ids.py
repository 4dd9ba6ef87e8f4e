"""The id under which a recording is stored."""

import re
from typing import NamedTuple

_SPELLING = re.compile(
    r"(?:(?P<file>.*?)::)?(?P<name>.*?)(?:#(?P<fixture>(?!\d+\b)\w+))?(?:#(?P<block>[1-9]\d{0,8}))?"
    r"(?: \(variant (?P<variant>[1-9]\d{0,8})\))?",
    re.DOTALL,
)


class RecordingId(NamedTuple):
    """In a file it is spelled `tests/test_shop.py::TestRefunds::test_partial[euro]#fixture#2 (variant 2)`."""

    file: str  # from the project's root; in angle brackets if there is none, and empty for an imported recording
    name: str  # as pytest spells it after the file
    fixture: str = ""  # a decorated fixture of the test, whose block ends before the test's begins
    block: int = 1  # each block that an owner opens on a file has a recording
    variant: int = 1  # a merge can leave a block with several

    @classmethod
    def parse(cls, text: str) -> "RecordingId":
        found = _SPELLING.fullmatch(text)
        assert found, "the pattern fits any text"
        block, variant = (int(found[part] or 1) for part in ("block", "variant"))
        parsed = cls(found["file"] or "", found["name"], found["fixture"] or "", block, variant)
        return parsed if str(parsed) == text else cls("", text)

    def __str__(self) -> str:
        text = f"{self.file}::{self.name}" if self.file else self.name
        if self.fixture:
            text += f"#{self.fixture}"
        if self.block > 1:
            text += f"#{self.block}"
        return text if self.variant == 1 else f"{text} (variant {self.variant})"

    @property
    def owner(self) -> "RecordingId":
        """The test, fixture or function that made it."""
        return RecordingId(self.file, self.name)

    @property
    def first_block(self) -> "RecordingId":
        return self._replace(block=1, variant=1)

    @property
    def first_variant(self) -> "RecordingId":
        return self._replace(variant=1)

    @property
    def function(self) -> str:
        """The name without its classes and its parametrized case."""
        return self.name.partition("[")[0].rpartition("::")[2]

    @property
    def case(self) -> str:
        return self.name.partition("[")[2].removesuffix("]")
