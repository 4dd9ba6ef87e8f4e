"""Every released format replays, whole, in this release. The samples under `formats/` are frozen: never edit one.

`wire.jsonl` holds the bytes that each sample was recorded from.
"""

import base64
import json
from datetime import date, datetime
from pathlib import Path
from uuid import UUID
from zoneinfo import ZoneInfo

import httpx2
import pytest

from llmcassette import llm_cassette, load
from llmcassette.files.storage import read_document

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.mark.parametrize("name", ["sample.yaml", "sample.json"])
@pytest.mark.parametrize("version", [1, 2])
def test_a_frozen_sample_replays(version, name, http):
    folder = FORMATS / str(version)
    with llm_cassette(folder / name) as cassette:
        for wire in map(json.loads, (folder / "wire.jsonl").read_text().splitlines()):
            asked, expected = base64.b64decode(wire["request"]), base64.b64decode(wire["response"])
            received, was_cut = b"", False
            with http.stream(
                wire["method"], wire["path"], content=asked, headers={"content-type": wire["type"]}
            ) as response:
                try:
                    for chunk in response.iter_bytes():
                        received += chunk
                except httpx2.ReadError:
                    was_cut = True
            if wire["response_type"] == "application/json":
                received = json.dumps(json.loads(received)).encode()
            assert (response.status_code, received, was_cut) == (wire["status"], expected, "ending" in wire)
        assert [cassette.remember(name, list) for name in ("day", "at", "id")] == [
            date(2024, 1, 2),
            datetime(2024, 1, 2, 3, 4, 5, 6, ZoneInfo("Europe/Paris")),
            UUID(int=5),
        ]
    assert cassette.calls == load(folder / name).calls
    assert len(cassette.calls) == 10


@pytest.mark.parametrize("name", ["sample.yaml", "sample.json"])
def test_what_format_2_added_is_read(name):
    (recording,) = read_document(FORMATS / "2" / name).recordings.values()
    first, second, *_ = recording.exchanges
    assert (first.response.echoes, first.response.compressed) == ({"x-correlation-id": "x-correlation-id"}, "gzip")
    assert second.stale and second.answered.body == second.request.body | {"seed": 7}
    assert recording.concurrent and recording.varies == {"confidence": 0.1, "escalate.note": "any"}
    assert recording.masks == [{"path": "messages[0].content", "mask": "uuid", "after": "Order "}]
    assert recording.rates == {"refund": {"passed": 1, "n": 2, "first": 1, "last": 2}}


def test_a_merged_sample_has_both_variants():
    document = read_document(FORMATS / "2/merged.yaml")
    assert len(document.variants(min(document.tests))) == 2
