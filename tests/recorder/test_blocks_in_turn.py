"""Blocks that one test or script opens on one file, one after another."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from llmcassette import CassetteMiss, llm_cassette, load
from llmcassette.files.storage import read_document, update
from llmcassette.recorder.session import current_session
from tests.support.apps import ask
from tests.support.runs import in_a_new_run


@pytest.fixture
def run(gpt, path):
    """One run of a test with a block for each prompt."""

    def run(mode, *prompts):
        owner, answers = current_session().owner, []
        owner.blocks.clear()
        for prompt in prompts:
            with llm_cassette(path, mode=mode, on_unused="fail"):
                answers.append(int(ask(gpt, prompt).removeprefix("Answer ")[:-1]))
        while owner.after_teardown[1:]:
            owner.after_teardown.pop(0)()
        return answers

    return run


def test_each_replays_its_own_even_for_the_same_request(run, server):
    assert run("record", *"aab") == run("replay", *"aab") == [1, 2, 3]
    assert len(server.requests) == 3


def test_they_may_come_in_another_order(run):
    run("record", *"abc")
    assert run("replay", *"cab") == [3, 1, 2]
    with pytest.raises(CassetteMiss):
        run("replay", *"ax")


def test_missing_pays_only_for_a_block_that_was_put_in_front(run, path):
    run("record", *"abc")
    assert run("missing", *"xabc") == run("replay", *"xabc") == [4, 1, 2, 3]
    assert len(load(path).calls) == 4


def test_together_they_replace_an_earlier_run(run, path):
    run("record", *"abc")
    run("record", *"xy")
    assert [call.text for call in load(path).calls] == ["Answer 4.", "Answer 5."]


def test_the_same_answers_change_no_byte_and_are_not_stored_twice(run, server, path):
    server.say(*["Answer 1.", "Answer 1.", "Answer 2."] * 2)
    run("record", *"aab")
    before = path.read_bytes()
    run("record", *"aab")
    assert (path.read_bytes(), len(load(path).calls), run("replay", *"aab")) == (before, 2, [1, 1, 2])


def test_mode_record_on_the_second_block_spares_the_first(run, gpt, path):
    run("record", *"ab")
    with in_a_new_run(path):
        ask(gpt, "a")
    with llm_cassette(path, mode="record"):
        ask(gpt, "b")
    assert run("replay", *"ab") == [1, 3]


def test_a_block_never_splices_two_variants(gpt, record, replay, path):
    recordings = []
    for second in ("b", "c"):
        with record():
            ask(gpt, "a"), ask(gpt, second)
        ((test, recording),) = read_document(path).recordings.items()
        recordings.append(recording)
    update(path, lambda _: {test: recordings[0], f"{test} (variant 2)": recordings[1]})
    script = f"""
import sys, httpx2, llmcassette
from llmcassette.recorder.session import current_session, Owner
current_session().owner = Owner({Path(__file__)!r}, {test.partition("::")[2]!r}, str, spans_tests=True)
with llmcassette.llm_cassette({path!r}):
    for text in "ac":
        body = {{"model": "gpt-4o-2024-08-06", "messages": [{{"role": "user", "content": text}}]}}
        answer = httpx2.post("http://127.0.0.1:9/v1/chat/completions", json=body).raise_for_status().json()
        print(answer["choices"][0]["message"]["content"])
"""
    command = [sys.executable, "-c", f"from pathlib import *\n{script}"]
    first = subprocess.run(command, capture_output=True, text=True)
    assert (first.stdout, "LLMCASSETTE_VARIANT=2" in first.stderr) == ("Answer 1.\n", True)
    second = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"LLMCASSETTE_VARIANT": "2"})
    assert second.stdout == "Answer 3.\nAnswer 4.\n"


LOOP = """
import os, unittest, app
from llmcassette import llm_cassette

def loop():
    for prompt in os.environ["PROMPTS"]:
        if prompt == "!":
            raise SystemExit("failed")
        with llm_cassette("loop.yaml"):
            app.ask(prompt)

class Case(unittest.TestCase):
    def test(self):
        loop()

if __name__ == "__main__":
    loop()
"""


@pytest.mark.parametrize("command", [["test_loop.py"], ["-m", "unittest"], ["-m", "pytest"]], ids=" ".join)
def test_later_blocks_go_only_when_a_shorter_run_passes(command, project):
    project.makepyfile(test_loop=LOOP)
    for prompts, kept in (("abc", "abc"), ("x!", "xbca"), ("yz", "yz")):
        environment = os.environ | {"LLMCASSETTE_MODE": "record", "PROMPTS": prompts}
        subprocess.run([sys.executable, *command], env=environment, capture_output=True)
        assert "".join(call.messages[0]["content"] for call in load("cassettes/loop.yaml").calls) == kept


def test_later_blocks_keep_to_the_variant_that_the_first_replayed(run, path):
    sides = []
    for second in "bc":
        run("record", "a", second)
        sides.append(read_document(path).recordings)
    update(path, lambda _: sides[0] | {f"{test} (variant 2)": recording for test, recording in sides[1].items()})
    attempt = current_session().owner.attempt
    with pytest.raises(CassetteMiss):
        run("replay", *"ac")
    attempt.variant = 1
    assert run("replay", *"ac") == [3, 4]
    current_session().owner.held_reports = None  # or pytest would run this test again for each variant


def test_under_unittest_the_running_test_owns_a_helpers_blocks(project):
    project.makepyfile(
        test_helper="""
        import unittest, app, llmcassette

        helper = llmcassette.llm_cassette("x")(app.ask)

        class Case(unittest.TestCase):
            def test_a(self): assert helper() == "Answer 1."
            def test_b(self): assert helper() == "Answer 2."
        """
    )
    for mode, tests in (("record", []), ("missing", ["test_helper.Case.test_b"]), ("replay", [])):
        environment = os.environ | {"LLMCASSETTE_MODE": mode}
        subprocess.run([sys.executable, "-m", "unittest", *tests], env=environment, check=True)
