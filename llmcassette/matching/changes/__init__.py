"""What changed between two recordings of one test. `llmcassette diff` and `verify` mode share this."""

from llmcassette.matching.changes.comparing import compare
from llmcassette.matching.changes.model import Change, Kind, Pair, Side

__all__ = ["Change", "Kind", "Pair", "Side", "compare"]
