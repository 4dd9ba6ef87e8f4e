"""Which answers in a `.new` file an upgrade, and mode `missing`, may take."""

import contextlib

import pytest

from llmcassette import llm_cassette, load
from llmcassette.api import running
from llmcassette.storage.files import pending_path
from llmcassette.upgrade.recorder import Trial
from llmcassette.upgrade.swapping import Swap
from tests.support import answers
from tests.support.apps import user
from tests.support.server import Reply

OLD, NEW, OTHER = "gpt-4o-2024-05-13", "gpt-4o-2024-08-06", "gpt-4o-2024-11-20"


@pytest.fixture
def run(path, server, http, monkeypatch):
    """Runs one test that asks `questions` of OLD, as an upgrade if `to` is given. It gives who answered each."""
    monkeypatch.setattr(running.run, "on_report", [])  # or this suite's summary would list the .new files
    server.respond = lambda seen: Reply(answers.build(seen, f"{seen.json['model']} #{len(server.requests)}")[0])

    def run(questions, to=None, *, mode="missing", fails=False, reuses=True, **options):
        said = []
        with monkeypatch.context() as patch:
            if to:
                trial = Trial(Swap(OLD, to), to, lambda _, save: reuses and save(), reuses=reuses)
                patch.setattr(running.run, "recorder_kind", trial.recorder_kind)
            with contextlib.suppress(ZeroDivisionError), llm_cassette(path, mode=mode, **options):
                for question in questions:
                    body = {"model": OLD, "messages": user(question)}
                    response = http.post(f"{server.url}/v1/chat/completions", json=body)
                    said.append(response.json()["choices"][0]["message"]["content"])
                if fails:
                    raise ZeroDivisionError
        return said

    return run


def test_an_upgrade_that_stopped_halfway_pays_only_for_the_rest(run, path):
    run("ab", mode="record")
    assert run("a", NEW, fails=True) == [f"{NEW} #3"]
    assert run("ab", NEW) == run("ab", NEW) == [f"{NEW} #3", f"{NEW} #4"]
    assert [call.model for call in load(pending_path(path)).calls] == [NEW, NEW]


def test_a_sample_takes_no_earlier_answer_and_leaves_the_file_alone(run, path):
    run("a", mode="record")
    run("a", NEW)
    waiting = pending_path(path).read_bytes()
    assert run("a", NEW, reuses=False) == [f"{NEW} #3"]
    assert pending_path(path).read_bytes() == waiting


@pytest.mark.parametrize("options", [{}, {"ignore": ["model"]}, {"mask": [r"re:\d{4}-\d\d-\d\d"]}])
def test_no_answer_is_taken_for_another_model(run, options):
    run("a", mode="record", **options)
    run("b", fails=True, **options)  # leaves an answer of the old model there
    assert run("ab", NEW, **options) == [f"{NEW} #3", f"{NEW} #4"]
    assert run("ab", OTHER, **options) == [f"{OTHER} #5", f"{OTHER} #6"]
    assert run("ab", **options) == [f"{OLD} #1", f"{OLD} #7"]
