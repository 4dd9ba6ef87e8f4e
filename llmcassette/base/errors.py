"""Everything that llmcassette raises or warns about."""

import os


class CassetteError(Exception):
    """The base of every llmcassette error."""

    suggests_option = False  # the message shows an option as a keyword of `llm_cassette`
    unset_variable = ""  # that of the API key, if the lack of it is the cause
    also: "CassetteError | None" = None  # what went wrong next, when the block ended

    def note_also(self, error: "CassetteError") -> None:
        self.also = error
        self.add_note(f"Also: {error}")


class CassetteMiss(CassetteError):
    """A request has no recording."""

    def __init__(self, cause: str = "", command: str = "", edit: object = None) -> None:
        super().__init__(f"{cause}\n\nTo record this test:\n  {command}" if command else cause)
        self.cause = cause
        self.command = command  # the cheapest that mends it
        self.edit = edit  # how it differs from the nearest recording, for pytest's summary


class TimestampLeak(CassetteError):
    """A request holds the current time, so its recording would never match again."""

    suggests_option = True


class UnpinnedModel(CassetteError):
    """A request names a model alias, which the provider may point at another model."""

    suggests_option = True


class CassetteDrift(CassetteError):
    """In `verify` mode, the model behaved differently from the recording."""


class CassetteConfigError(CassetteError, ValueError):
    """A mode, option or argument is not valid."""


class CassetteFormatError(CassetteError):
    """A cassette file is damaged, or is not a cassette."""

    def __init__(self, path: str | os.PathLike[str], line: int, cause: str) -> None:
        super().__init__(path, line, cause)
        self.path = path
        self.line = line
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}, line {self.line}: {self.cause}"


class CassetteWarning(UserWarning):
    """Something about a cassette deserves a look, but does not fail the test."""
