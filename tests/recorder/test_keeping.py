"""What a block keeps of the old recording, beside its calls, and what it takes from other tests."""

import os
import re
import warnings
from dataclasses import replace
from datetime import date

import pytest

from llmcassette import CassetteDrift, CassetteError, CassetteMiss, CassetteWarning, llm_cassette, load
from llmcassette.files.format.document import IMPORTED_TEST
from llmcassette.files.storage import pending_path, read_document, update
from llmcassette.recorder.session import current_session
from tests.support.answers import Tool
from tests.support.apps import ask
from tests.support.server import Reply


def stored(path):
    (recording,) = read_document(path).recordings.values()
    return recording


@pytest.fixture
def give_away(path, request):
    """Moves this test's recording to another test, whose name is this one's with `old` replaced by `new`."""

    def give_away(old, new):
        recordings = read_document(path).recordings
        (mine,) = [test for test in recordings if test.endswith(request.node.name)]
        update(path, lambda _: {mine: None, mine.replace(old, new): recordings[mine]})

    return give_away


def test_a_new_remembered_value_is_written_though_the_answers_are_the_same(server, gpt, record, path):
    server.say("Same.", "Same.")
    for seed in (1, 2):
        with record() as cassette:
            assert cassette.remember("seed", lambda seed=seed: seed) == seed
            ask(gpt)
    assert load(path).remember("seed", int) == 2


def test_editing_a_remembered_value_does_not_edit_the_recording(gpt, record, path):
    with record() as cassette:
        cassette.remember("rows", lambda: [[1]])[0].append(2)
        ask(gpt)
    assert load(path).remember("rows", list) == [[1]]


def test_what_is_newly_allowed_is_added_to_the_old_calls(server, gpt, record, path):
    today = date.today().isoformat()
    server.say("Same.", "Same.")
    options = {"allow_aliases": ["gpt-4o"], "allow_timestamps": [today]}
    with record(**options):
        ask(gpt, f"Due {today}", model="gpt-4o")
    old = stored(path)
    bare = replace(old, allowed_aliases=[], allowed_timestamps=[])
    update(path, lambda document: dict.fromkeys(document.tests, bare))
    with record(**options):
        ask(gpt, f"Due {today}", model="gpt-4o")
    new = stored(path)
    assert (new.allowed_aliases, new.allowed_timestamps) == (["gpt-4o"], [today])
    assert [one.response for one in new.exchanges] == [one.response for one in old.exchanges]


def test_an_old_call_that_stays_keeps_the_date_that_it_was_allowed(server, gpt, record, path):
    today = date.today().isoformat()
    server.say("Same.", "Same.")
    with record(allow_timestamps=[today]):
        ask(gpt, f"Due {today}")
    with record(mask="timestamp"):
        ask(gpt, "Due 2020-01-02")
    assert stored(path).allowed_timestamps == [today]


def test_what_only_a_dropped_call_was_allowed_goes_with_it(gpt, record, path):
    with record(allow_aliases=["gpt-4o"]):
        ask(gpt, model="gpt-4o")
    with record(mode="missing"):
        ask(gpt, "changed")
    assert stored(path).allowed_aliases == []


def test_renewing_stores_the_time_of_the_new_call(server, gpt, record, path, monkeypatch):
    server.say("Same.", "Same.")
    with record():
        ask(gpt)
    path.write_text(re.sub(r'"recorded": "\d{4}', '"recorded": "2019', path.read_text()))
    monkeypatch.setenv("LLMCASSETTE_RENEW", "1")
    reports = []
    monkeypatch.setattr(current_session(), "on_report", [reports.append])
    with record():
        ask(gpt)
    assert stored(path).exchanges[0].recorded == reports[0].sent[0].recorded


def test_missing_gives_a_new_secret_a_number_of_its_own(server, http, record, path):
    server.script(Reply(b"ACME-1"), Reply(b"ACME-2"))
    with record(redact=[r"ACME-\d"]):
        http.get("/old")
    with record(mode="missing", redact=[r"ACME-\d"]):
        http.get("/new"), http.get("/old")
    assert [one.response.body for one in stored(path).exchanges] == ["__REDACTED_2__", "__REDACTED_1__"]


def test_recording_afresh_numbers_secrets_from_one(server, http, record, path):
    for page in ("/old", "/new"):
        server.script(Reply(b"ACME-1"))
        with record(redact=[r"ACME-\d"]):
            http.get(page)
    assert [one.response.body for one in stored(path).exchanges] == ["__REDACTED_1__"]


def test_missing_does_not_warn_of_a_call_that_it_keeps(gpt, record):
    with record():
        ask(gpt)
    with warnings.catch_warnings(action="error"), record(mode="missing"):
        ask(gpt), ask(gpt, "More")


def test_a_failed_run_replaces_one_that_got_just_as_far(gpt, record, path):
    for _ in range(2):
        with pytest.raises(ZeroDivisionError) as raised, record():
            ask(gpt)
            raise ZeroDivisionError
    assert [call.text for call in load(pending_path(path)).calls] == ["Answer 2."]
    assert "test.yaml.new" in raised.value.__notes__[0]


def test_a_damaged_new_file_does_not_keep_a_good_run_from_being_saved(gpt, record, path):
    path.parent.mkdir()
    pending_path(path).write_text("<<<<<<< HEAD\n")
    with pytest.warns(CassetteWarning, match="older attempt could not be cleared"), record():
        ask(gpt)
    assert (load(path).calls[0].text, pending_path(path).read_text()) == ("Answer 1.", "<<<<<<< HEAD\n")


def test_live_mode_does_not_read_the_cassette(gpt, path):
    path.parent.mkdir()
    path.write_text("<<<<<<< HEAD\n")
    with llm_cassette(path, mode="live"):
        assert ask(gpt) == "Answer 1."


def test_every_one_of_many_misses_is_refused(http, replay):
    with pytest.raises(CassetteMiss), replay():
        responses = [http.get(f"/page/{number}") for number in range(7)]
    assert [f"/page/{number}" in one.text for number, one in enumerate(responses)] == [True] * 7


def test_a_placeholder_for_a_passthrough_host_fails_the_block(server, http, replay):
    with pytest.raises(CassetteError, match="placeholder"), replay(passthrough=["127.0.0.1"]):
        http.get("/page", headers={"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"})
    assert server.requests == []


@pytest.mark.parametrize("case", ["list[1]"])
def test_a_renamed_test_prefers_its_own_case_and_then_the_nearest_name(case, gpt, record, replay, give_away):
    names = [("list[1]", "list[2]"), ("test_a_", "test_z_"), ("nearest", "closest"), ("test_a_", "test_A_")]
    for old, new in names:
        with record():
            ask(gpt)
        give_away(old, new)
    with replay():
        replies = [ask(gpt) for _ in names]
    assert (replies[0], replies[-1]) == ("Answer 3.", "Answer 1.")


def test_a_renamed_test_remembers_what_the_test_that_it_borrows_from_did(gpt, record, replay, give_away):
    for prompt, old in (("near", "did"), ("far", "test_a_")):
        with record() as cassette:
            ask(gpt, cassette.remember("prompt", lambda prompt=prompt: prompt))
        give_away(old, "other")
    with replay() as cassette:
        ask(gpt, "far")
        assert cassette.remember("prompt", str) == "far"


def test_a_renamed_test_is_verified_only_against_tests_that_asked_the_same(server, gpt, record, give_away):
    for prompt, answer in (("mine", "Hi."), ("theirs", Tool("wave", {}))):
        server.say("Hi.", answer)
        with record():
            ask(gpt, prompt), ask(gpt, f"{prompt} again")
        give_away("test_a_", f"test_{prompt}_")
    server.say("Hi.", Tool("wave", {}))
    with pytest.raises(CassetteDrift), record(mode="verify"):
        ask(gpt, "mine"), ask(gpt, "mine again")
    with pytest.raises(CassetteMiss, match="nothing to verify against"), record(mode="verify"):
        ask(gpt, "nobody's")


def test_a_call_that_another_tool_recorded_stays_marked_as_imported(gpt, record, path):
    with record():
        ask(gpt)
    imported = replace(stored(path), imported_from="vcrpy")
    update(path, lambda document: dict.fromkeys(document.tests, imported))
    with record(mode="missing"):
        ask(gpt), ask(gpt, "More")
    assert (stored(path).imported_from, len(stored(path).exchanges)) == ("vcrpy", 2)


def test_recording_over_an_imported_file_that_is_named_after_the_test_drops_the_import(gpt, tmp_path):
    with llm_cassette(dir=str(tmp_path), mode="record") as cassette:
        ask(gpt)
    imported = replace(stored(cassette.path), imported_from="vcrpy")
    update(cassette.path, lambda document: dict.fromkeys(document.tests) | {IMPORTED_TEST: imported})
    with llm_cassette(dir=str(tmp_path), mode="record"):
        ask(gpt)
    assert [call.text for call in load(cassette.path).calls] == ["Answer 2."]


@pytest.mark.filterwarnings("ignore::llmcassette.CassetteWarning")
@pytest.mark.parametrize(("on_unused", "count"), [("warn", 1), ("ignore", 0)])
def test_unused_calls_are_counted_unless_ignored(on_unused, count, gpt, record, replay, monkeypatch):
    with record():
        ask(gpt), ask(gpt, "More")
    reports = []
    monkeypatch.setattr(current_session(), "on_report", [reports.append])
    with replay(on_unused=on_unused):
        ask(gpt)
    assert reports[0].unused == count
