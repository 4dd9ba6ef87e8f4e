"""Limits on what is read, far above real use, so that a hostile or runaway file is refused quickly."""

import re

MAX_FILE_BYTES = 256 * 2**20
MAX_ITEMS = 4_000_000  # lines, and items of one-line collections
MAX_NODES = 4 * MAX_ITEMS
MAX_DEPTH = 128
MAX_EXPANDED_CHARS = 256 * 2**20  # what the streams, noise and appended text of one test may unfold to

_SPLIT = "Split it over several cassettes."
_QUOTED = re.compile(rb'"(?:[^"\\\n]++|\\.)*+"')


class Damage(Exception):
    """A fault in a document, at a line or at a path of keys, before it is known which file it is in."""

    def __init__(self, cause: str, *, line: int = 0, at: tuple[str | int, ...] = (), advice: str = "") -> None:
        self.cause = cause
        self.advice = advice or "Restore it from git, or delete it and record again."
        self.line = line
        self.at = at


def too_large() -> Damage:
    return Damage(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB, the limit for a cassette", line=1, advice=_SPLIT)


def check_size(content: bytes) -> None:
    """Counted without parsing, since parsing a file past these limits is what would take long."""
    if len(content) > MAX_FILE_BYTES:
        raise too_large()
    if len(content) > MAX_ITEMS:
        room = MAX_ITEMS - content.count(b"\n")
        if content.count(b",") > room and _QUOTED.sub(b"", content).count(b",") > room:  # a vector is one quoted item
            raise Damage(
                f"it has more than {MAX_ITEMS:,} lines and items, the limit for a cassette", line=1, advice=_SPLIT
            )


class Budget:
    """Counts what a small file unfolds to."""

    def __init__(self) -> None:
        self._left = MAX_EXPANDED_CHARS

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise ValueError(f"it unfolds to more than {MAX_EXPANDED_CHARS // 2**20} MiB, the limit for one test")
