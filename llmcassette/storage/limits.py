"""Limits on what is read, far above real use, so that a hostile or runaway file is refused quickly."""

MAX_FILE_BYTES = 256 * 2**20
MAX_NODES = 5_000_000
MAX_DEPTH = 128
MAX_EXPANDED_CHARS = 256 * 2**20  # what the streams, noise and appended text of one test may unfold to


class Damage(Exception):
    """A fault in a document, at a line or at a path of keys, before it is known which file it is in."""

    def __init__(self, cause: str, *, line: int = 0, at: tuple[str | int, ...] = (), advice: str = "") -> None:
        self.cause = cause
        self.advice = advice or "Restore it from git, or delete it and record again."
        self.line = line
        self.at = at


class Budget:
    """Counts what a small file unfolds to."""

    def __init__(self) -> None:
        self._left = MAX_EXPANDED_CHARS

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise ValueError(f"it unfolds to more than {MAX_EXPANDED_CHARS // 2**20} MiB, the limit for one test")
