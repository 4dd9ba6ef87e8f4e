"""Which answers in a `.new` file an upgrade, and mode `missing`, may take."""

import contextlib
import time

import pytest

from llmcassette import load
from llmcassette.commands.upgrade.recorder import Trial
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.files.storage import pending_path
from llmcassette.recorder import checkpoints
from llmcassette.recorder.session import current_session
from tests.support import answers
from tests.support.apps import user
from tests.support.runs import in_a_new_run
from tests.support.server import Reply

OLD, NEW, OTHER = "gpt-4o-2024-05-13", "gpt-4o-2024-08-06", "gpt-4o-2024-11-20"


@pytest.fixture
def run(path, server, http, monkeypatch):
    """Runs one test that asks `questions` of OLD, as an upgrade if `to` is given. It gives who answered each."""
    monkeypatch.setattr(current_session(), "on_report", [])  # or this suite's summary would list the .new files
    server.respond = lambda seen: Reply(answers.build(seen, f"{seen.json['model']} #{len(server.requests)}")[0])

    def run(questions, to=None, *, mode="missing", fails=False, reuses=True, then=lambda: None, **options):
        said = []
        with monkeypatch.context() as patch:
            if to:
                trial = Trial(Swap(OLD, to), to, lambda _, save: reuses and save(), is_first_run=reuses)
                patch.setattr(current_session(), "parts", [])
                trial.take_part_in(current_session())
            with contextlib.suppress(ZeroDivisionError), in_a_new_run(path, mode=mode, **options):
                for question in questions:
                    body = {"model": OLD, "messages": user(question)}
                    response = http.post(f"{server.url}/v1/chat/completions", json=body)
                    said.append(response.json()["choices"][0]["message"]["content"])
                then()
                if fails:
                    raise ZeroDivisionError
        return said

    return run


def test_an_upgrade_that_stopped_halfway_pays_only_for_the_rest(run, path):
    run("ab", mode="record")
    assert run("a", NEW, fails=True) == [f"{NEW} #3"]
    assert run("ab", NEW) == run("ab", NEW) == [f"{NEW} #3", f"{NEW} #4"]
    assert [call.model for call in load(pending_path(path)).calls] == [NEW, NEW]


def test_a_sample_takes_no_earlier_answer_and_leaves_the_file_alone(run, path, monkeypatch):
    run("a", mode="record")
    run("a", NEW)
    waiting = pending_path(path).read_bytes()
    monkeypatch.setattr(checkpoints.Checkpoints, "__init__", lambda *_: pytest.fail("A sample is saved as it goes."))
    assert run("a", NEW, reuses=False) == [f"{NEW} #3"]
    assert pending_path(path).read_bytes() == waiting


def test_a_kill_would_leave_the_new_models_answers_only(run, path):
    def wait_for_checkpoint():
        while len(calls := load(pending_path(path)).calls) < 2:
            time.sleep(0.05)
        assert [call.model for call in calls] == [NEW, NEW]

    run("ab", mode="record")
    run("a", NEW, fails=True)
    run("ab", NEW, then=wait_for_checkpoint)


@pytest.mark.parametrize("options", [{}, {"ignore": ["model"]}, {"mask": [r"re:\d{4}-\d\d-\d\d"]}])
def test_no_answer_is_taken_for_another_model(run, options):
    run("a", mode="record", **options)
    run("b", fails=True, **options)  # leaves an answer of the old model there
    assert run("ab", NEW, **options) == [f"{NEW} #3", f"{NEW} #4"]
    assert run("ab", OTHER, **options) == [f"{OTHER} #5", f"{OTHER} #6"]
    assert run("ab", **options) == [f"{OLD} #1", f"{OLD} #7"]
