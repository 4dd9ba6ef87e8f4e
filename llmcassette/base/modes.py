"""The five modes."""

from enum import StrEnum

from llmcassette.base.errors import CassetteConfigError

MODE_VARIABLE = "LLMCASSETTE_MODE"


class Mode(StrEnum):
    REPLAY = "replay"
    RECORD = "record"
    MISSING = "missing"
    VERIFY = "verify"
    LIVE = "live"

    @property
    def sends(self) -> bool:
        return self is not Mode.REPLAY

    @property
    def replays(self) -> bool:
        return self is Mode.REPLAY or self is Mode.MISSING

    @property
    def writes(self) -> bool:
        return self is Mode.RECORD or self is Mode.MISSING


def parse_mode(value: object, source: str) -> Mode | None:
    """The mode that `value` names, or None if it is unset. `source` says where it came from, for the error."""
    name = value.strip().lower() if isinstance(value, str) else value
    if name is None or name == "":
        return None
    try:
        return Mode(str(name))
    except ValueError:
        raise CassetteConfigError(f"Unknown mode {value!r} in {source}. The modes are {', '.join(Mode)}.") from None
