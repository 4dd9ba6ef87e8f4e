"""What `migrate` learns from one block of a marked test."""

import json
import urllib.request
import uuid
from contextlib import contextmanager

import pytest

from llmcassette import CassetteMiss
from llmcassette.api.spec import Spec
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.commands.migrate.phases import Findings, NewFile, Phase
from llmcassette.commands.migrate.recorders import take_part_in
from llmcassette.pytest_plugin.owners import run_all
from llmcassette.recorder.session import Owner, new_session
from llmcassette.vcr.opening import opened
from llmcassette.vcr.recorder import VcrTest
from llmcassette.vcr.settings import Settings, Vcr

SECRET = "Zq81Lm2Xv7Kd93Pa4Rt6Yw5B"


class Marked:
    """A marked test whose own file is `path`."""

    def __init__(self, folder, url):
        self.folder, self.url, self.path = folder, f"{url}/notes", folder / "test_it.yaml"

    def write_old(self, answers, headers=None, path=None):
        interactions = [
            {
                "request": {
                    "method": "POST",
                    "uri": self.url,
                    "headers": {"content-type": ["application/json"]},
                    "body": json.dumps({"text": text}),
                },
                "response": {"status": {"code": 200}, "headers": headers or {}, "body": {"string": answer}},
            }
            for text, answer in answers.items()
        ]
        (path or self.path).write_text(json.dumps({"interactions": interactions, "version": 1}))

    def ask(self, text, **headers):
        headers["content-type"] = "application/json"
        request = urllib.request.Request(self.url, json.dumps({"text": text}).encode(), headers)
        return urllib.request.urlopen(request).read().decode()

    @contextmanager
    def phase(self, name, *more_paths):
        findings, file = Findings(), self.folder / "test_app.py"
        with new_session() as session:
            owner = session.owner = Owner(file, "test_it", lambda: "pytest")
            take_part_in(session, Phase(name, None, ""), findings)
            test = VcrTest(Settings(Vcr(record_mode="none"), {}), [self.path, *more_paths], has_own_name=True)
            try:
                with opened(test, Spec.parse(file, None, "replay", {})):
                    yield findings
            finally:
                run_all(owner.after_teardown)

    def pair_and_stage(self, answers):
        self.write_old(answers)
        with self.phase("pair") as findings:
            for text in answers:
                self.ask(text)
        NewFile(self.path, DEFAULT_OPTIONS, findings.uses).write()


@pytest.fixture
def marked(tmp_path, server):
    yield Marked(tmp_path, server.url)
    assert server.requests == []


def test_a_key_of_the_environment_is_found_in_an_old_answer_that_no_test_played(marked, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    marked.write_old({"a": "fine", "unplayed": f"it is {SECRET}"})
    with marked.phase("pair") as findings:
        marked.ask("a")
    assert findings.uses[0].secrets == {"a secret in a body"}
    assert SECRET not in repr(findings.uses)


def test_a_key_that_a_later_call_carries_is_taken_out_of_an_earlier_one(marked):
    marked.write_old({"a": f"use {SECRET}", "b": "fine"})
    with marked.phase("pair") as findings:
        marked.ask("a")
        marked.ask("b", authorization=f"Bearer {SECRET}")
    assert len(findings.uses[0].played) == 2
    assert SECRET not in repr(findings.uses)


def test_the_headers_that_may_be_kept_do_not_say_whose_account_it_was(marked):
    marked.write_old({"a": "fine"}, {"x-left": ["7"], "openai-organization": ["acme"], "x-workspace-id": ["w1"]})
    with marked.phase("pair") as findings:
        marked.ask("a")
    assert findings.uses[0].all_headers == [{"x-left": "7"}]


def test_a_file_that_a_mark_adds_is_not_the_tests_own_and_has_its_own_calls(marked):
    added = marked.folder / "shared.yaml"
    marked.write_old({"a": "mine"})
    marked.write_old({"b": "shared"}, path=added)
    with marked.phase("pair", added) as findings:
        marked.ask("a")
    assert [(use.path, use.has_own_name, len(use.played)) for use in findings.uses] == [
        (marked.path, True, 1),
        (added, False, 0),
    ]


def test_the_proof_masks_what_varies_and_plays_each_answer_once(marked):
    marked.pair_and_stage({f"Order {uuid.uuid4()} now": answer for answer in ("first", "second")})
    with marked.phase("prove") as findings:
        assert [marked.ask(f"Order {uuid.uuid4()} now") for _ in "ab"] == ["first", "second"]
    assert [[one["mask"] for one in masks] for masks in findings.masks.values()] == [["uuid"]]


def test_the_second_proof_is_strict(marked):
    marked.pair_and_stage({f"Order {uuid.uuid4()} now": "first"})
    with pytest.raises(CassetteMiss), marked.phase("recheck"):
        marked.ask(f"Order {uuid.uuid4()} now")
