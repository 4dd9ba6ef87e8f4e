"""What a block does with calls that another process saved under the same test. The tests write that one's part."""

import time
from dataclasses import replace
from datetime import UTC, date, datetime

import pytest

from llmcassette import load
from llmcassette.api import naming
from llmcassette.base.exchange import Recording
from llmcassette.files.storage import pending_path, read_document, update
from llmcassette.matching.canonical import with_key
from llmcassette.recorder.session import current_session
from tests.support.apps import ask
from tests.support.building import call

LONG_AGO = "2020-01-01T00:00:00Z"


def save_as_another_process(path, *prompts, at=LONG_AGO, **fields):
    calls = [with_key(replace(call(prompt, "Theirs."), recorded=at)) for prompt in prompts]
    update(path, lambda _: {naming.test_id(current_session().owner): Recording(calls, **fields)})


def asked(path):
    return [call.messages[0]["content"] for call in load(path).calls]


@pytest.mark.parametrize("is_first_recording", [True, False])
def test_what_was_saved_meanwhile_is_joined_whole(is_first_recording, gpt, record, path):
    today = date.today().isoformat()
    if not is_first_recording:
        save_as_another_process(path, "old", at="2019-01-01T00:00:00Z")
    with record(allow_aliases=["gpt-4o"], allow_timestamps=[today]) as cassette:
        cassette.remember("mine", int), cassette.remember("both", int)
        ask(gpt, today, model="gpt-4o")
        save_as_another_process(
            path, "theirs", remembered={"both": 7}, allowed_aliases=["o3"], allowed_timestamps=["2020-01-01"]
        )
    (joined,) = read_document(path).recordings.values()
    assert (asked(path), joined.remembered, joined.concurrent) == (["theirs", today], {"mine": 0, "both": 7}, True)
    assert (joined.allowed_aliases, joined.allowed_timestamps) == (["gpt-4o", "o3"], ["2020-01-01", today])


def test_missing_adds_to_a_joint_recording_and_drops_nothing(gpt, record, path):
    save_as_another_process(path, "a", "b", concurrent=True)
    before = path.stat()
    with record(mode="missing"):
        ask(gpt, "b")
    assert (path.stat().st_ino, path.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)
    with record(mode="missing"):
        ask(gpt, "b"), ask(gpt, "c")
    assert asked(path) == ["a", "b", "c"]


def test_no_process_has_to_use_all_of_a_joint_recording(gpt, replay, path):
    save_as_another_process(path, "a", "b", concurrent=True)
    with replay(on_unused="fail"):
        assert ask(gpt, "b") == "Theirs."


@pytest.mark.parametrize(
    ("age", "is_joint", "expected"),
    [
        (0, True, ["theirs", "mine"]),
        (0, False, ["mine"]),
        (10**8, True, ["mine"]),
        (-3600, True, ["mine"]),
        (None, True, ["mine"]),
    ],
    ids=["joint", "not joint", "of an earlier run", "from the future", "undated"],
)
def test_of_earlier_calls_only_joint_ones_of_this_run_stay(age, is_joint, expected, gpt, record, path, monkeypatch):
    monkeypatch.setattr(current_session(), "started", time.time() - 60)
    at = "" if age is None else datetime.fromtimestamp(time.time() - age, UTC).isoformat()
    save_as_another_process(path, "theirs", at=at, concurrent=is_joint)
    with record():
        ask(gpt, "mine")
    assert asked(path) == expected


@pytest.mark.parametrize("their_prompt", ["theirs", "mine"])
def test_a_call_from_the_same_millisecond_as_one_of_ours_is_still_theirs(their_prompt, gpt, record, path):
    with record():
        ask(gpt, "mine")
    ((test, stored),) = read_document(path).recordings.items()
    (mine,) = stored.exchanges
    theirs = mine if their_prompt == "mine" else with_key(replace(call("theirs", "Theirs."), recorded=mine.recorded))
    update(path, lambda _: {test: Recording([mine, theirs], concurrent=True)})
    with record():
        ask(gpt, "next")
    assert asked(path) == ["mine", their_prompt, "next"]


def test_a_failed_run_joins_an_attempt_that_was_saved_meanwhile(gpt, record, path):
    with pytest.raises(ZeroDivisionError), record():
        ask(gpt, "mine")
        save_as_another_process(pending_path(path), "theirs")
        raise ZeroDivisionError
    assert asked(pending_path(path)) == ["theirs", "mine"]


def test_a_good_run_leaves_an_attempt_that_was_saved_meanwhile(gpt, record, path):
    with record():
        ask(gpt, "mine")
        save_as_another_process(pending_path(path), "theirs")
    assert (asked(path), asked(pending_path(path))) == (["mine"], ["theirs"])


def test_a_good_run_leaves_another_tests_attempt(gpt, record, path):
    update(pending_path(path), lambda _: {"test_app.py::test_other": Recording([call("theirs")])})
    with record():
        ask(gpt, "mine")
    assert asked(pending_path(path)) == ["theirs"]
