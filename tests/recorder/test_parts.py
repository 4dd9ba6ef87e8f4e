"""A recorder's parts, and what it does with the variants of a merge and with an entry that others write to."""

from dataclasses import replace
from functools import partial

import pytest

from llmcassette import CassetteMiss, load
from llmcassette.files.storage import pending_path, read_document, update
from llmcassette.recorder.open_blocks import only_block
from llmcassette.recorder.recorder import Part
from llmcassette.recorder.session import Attempt, current_session
from tests.recorder.test_paying_once import fail_after, texts, wait_until
from tests.support.apps import ask


class Noting(Part):
    def __init__(self, name, log, recorder):
        super().__init__(recorder)
        self.name, self.log = name, log

    def send(self, rest, asked):
        self.log.append(f"{self.name} sends")
        return rest(asked)

    def stored_form(self, exchange):
        return replace(exchange, elapsed=exchange.elapsed // 1 + 100)

    def conclude(self, rest, report, failure):
        rest(report, failure)
        self.log.append(f"{self.name} ends")


def test_the_first_part_is_the_outermost(gpt, record, path, monkeypatch):
    log = []
    monkeypatch.setattr(current_session(), "parts", [partial(Noting, name, log) for name in "ab"])
    with record():
        ask(gpt)
    assert log == ["a sends", "b sends", "b ends", "a ends"]
    (recording,) = read_document(path).recordings.values()
    assert 200 <= recording.exchanges[0].elapsed < 300


@pytest.fixture
def variants(server, gpt, record, path, monkeypatch):
    """Two that begin alike. The reports come at once, as outside pytest."""
    recordings = []
    for second in "bc":
        server.say("Same.")
        with record():
            ask(gpt, "a"), ask(gpt, second)
        ((test, recording),) = read_document(path).recordings.items()
        recordings.append(recording)
    update(path, lambda _: {test: recordings[0], f"{test} (variant 2)": recordings[1]})
    monkeypatch.setattr("llmcassette.recorder.ending.may_need_another_run", lambda recorder: False)
    monkeypatch.setattr(current_session(), "on_report", [(reports := []).append])
    return reports


def test_a_block_goes_over_to_a_variant_that_gave_the_same_answers(variants, gpt, replay):
    with replay():
        assert (ask(gpt, "a"), ask(gpt, "c")) == ("Same.", "Answer 4.")
    assert variants[0].fitting_variant.endswith("(variant 2)") and not variants[0].borrowed_from


def test_missing_saves_nothing_while_another_variant_may_fit_better(variants, gpt, record, path, monkeypatch):
    monkeypatch.setattr(current_session().owner, "attempt", attempt := Attempt())
    attempt.is_in_body, before = True, path.read_bytes()
    with record(mode="missing"):
        ask(gpt, "a")
    with pytest.raises(CassetteMiss), record(mode="missing"):
        ask(gpt, "new")
    assert path.read_bytes() == before


def test_rates_of_one_name_are_numbered_from_the_second(gpt, record, path):
    with record():
        for before in range(2):
            ask(gpt), only_block().recorder().note_rate("kind", 1, 1, before)
    (recording,) = read_document(path).recordings.values()
    assert {name: rate["first"] for name, rate in recording.rates.items()} == {"kind": 1, "kind 2": 2}


def test_saving_on_the_way_keeps_an_earlier_attempts_answers_once(gpt, record, path):
    fail_after(record(), lambda: [ask(gpt, one) for one in "ab"])
    with record(mode="missing"):
        for prompts, expected in (("x", "312"), ("ay", "3142"), ("bz", "31425")):
            [ask(gpt, one) for one in prompts]
            wait_until(lambda expected=expected: len(texts(pending_path(path))) == len(expected))
            assert "".join(text[-2] for text in texts(pending_path(path))) == expected
    assert len(load(path).calls) == 5 and not pending_path(path).exists()
