"""The five modes."""

from enum import StrEnum

from llmcassette.base.errors import CassetteConfigError

MODE_VARIABLE = "LLMCASSETTE_MODE"
CHILD_VARIABLE = "LLMCASSETTE_CHILD"  # set in a child process whose calls go to its parent's cassette
RENEW_VARIABLE = "LLMCASSETTE_RENEW"
VARIANT_VARIABLE = "LLMCASSETTE_VARIANT"


# What each mode does. Other code asks these flags, and not which mode it is.
#   reads     it opens the cassette, and fails if that is damaged
#   replays   a request that has a recording is answered from it
#   sends     any other request goes to its server
#   writes    the calls are saved when the block ends well
#   compares  the live answers are compared with the recorded ones
# fmt: off
_CONDUCT = {
    #           reads  replays sends  writes compares
    "replay":  (True,  True,   False, False, False),
    "record":  (True,  False,  True,  True,  False),
    "missing": (True,  True,   True,  True,  False),
    "verify":  (True,  False,  True,  False, True),
    "live":    (False, False,  True,  False, False),
}
# fmt: on


class Mode(StrEnum):
    REPLAY = "replay"
    RECORD = "record"
    MISSING = "missing"
    VERIFY = "verify"
    LIVE = "live"

    def __init__(self, value: str) -> None:
        self.reads, self.replays, self.sends, self.writes, self.compares = _CONDUCT[value]


def parse_mode(value: object, source: str) -> Mode | None:
    """The mode that `value` names, or None if it is unset. `source` says where it came from, for the error."""
    name = value.strip().lower() if isinstance(value, str) else value
    if name is None or name == "":
        return None
    try:
        return Mode(str(name))
    except ValueError:
        raise CassetteConfigError(f"Unknown mode {value!r} in {source}. The modes are {', '.join(Mode)}.") from None
