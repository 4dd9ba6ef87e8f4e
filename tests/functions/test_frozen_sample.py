"""The frozen sample of recorded functions replays in every release. None of these bodies runs."""

from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from llmcassette import llm_cassette, recorded

SAMPLE = Path(__file__).parents[1] / "formats/3/functions.yaml"
LOOSE = {"at": datetime(2024, 3, 1, 12, tzinfo=UTC), "pair": (1, b"\xff"), "price": Decimal("1.50"), "tags": {"new"}}


@dataclass
class Stock:
    left: int
    since: date


@recorded
def stock(sku: str, on: date) -> Stock:
    return Stock(3, on)


@recorded
def lookup(key):
    return LOOSE


@recorded
def sell(sku):
    raise KeyError(sku)


class Shelf:
    def __init__(self, name):
        self.name = name

    @recorded
    def label(self):
        return self.name.upper()


def test_the_frozen_sample_replays():
    with llm_cassette(SAMPLE, mode="replay", on_unused="fail"):
        assert stock("A1", date(2024, 3, 1)) == Stock(3, date(2024, 3, 1))
        assert lookup("k3J9xQ7mW2pL8vB5nR4tY6cZ") == LOOSE
        with pytest.raises(KeyError, match="B2"):
            sell("B2")
        assert [Shelf(name).label() for name in ("low", "top")] == ["LOW", "TOP"]
