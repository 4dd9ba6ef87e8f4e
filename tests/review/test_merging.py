"""Merging cassettes, as git's driver and as a command."""

import random
import re
import shutil
import subprocess
import warnings
from pathlib import Path

import pytest

from llmcassette import CassetteFormatError, CassetteMiss, CassetteWarning, llm_cassette, load
from llmcassette.commands import merge
from llmcassette.files.storage import read_document, update
from llmcassette.recorder.session import Attempt, Owner, current_session, new_session
from tests.support.apps import GPT
from tests.support.server import Reply

FILE = Path("cassettes/a.yaml")


@pytest.fixture
def play(home, http):
    """Runs the test `name`, which asks each prompt in turn, and gives the answers."""

    def play(name, prompts, mode="replay", file=FILE, history=None, variant=0):
        with new_session(), warnings.catch_warnings():
            warnings.simplefilter("error" if mode == "replay" else "ignore")
            current_session().owner = Owner(home / "test_app.py", name, str)
            current_session().owner.attempt = Attempt(variant)
            with llm_cassette(home / file, mode=mode):
                asked = [[*(history or []), {"role": "user", "content": prompt}] for prompt in prompts]
                replies = [http.post("/v1/chat/completions", json={"model": GPT, "messages": one}) for one in asked]
        return [reply.json()["choices"][0]["message"]["content"] for reply in replies]

    return play


@pytest.fixture
def diverge(git):
    """Commits what `base` does, then `theirs` on a branch, then `ours` on main."""

    def diverge(base, ours, theirs):
        for branch, change in ((None, base), ("-qb other", theirs), ("-q main", ours)):
            if branch:
                git("checkout", *branch.split())
            change()
            git("add", "-A")
            git("commit", "--allow-empty", "-qm", branch or "base")

    return diverge


def git_merge():
    return subprocess.run(["git", "merge", "--no-commit", "other"], capture_output=True).returncode


def drop(name, file=FILE):
    update(file.absolute(), lambda _: {f"test_app.py::{name}": None})


@pytest.mark.parametrize("seed", range(12))
def test_after_random_edits_each_sides_tests_replay_with_its_code(seed, play, diverge, cli, git, server, home):
    chance = random.Random(seed)
    file = Path("cassettes/a.json" if seed % 4 == 3 else FILE)
    code = {"base": {f"test_{n}": [f"{n}.{turn}" for turn in range(chance.randint(1, 3))] for n in range(6)}}
    changed = {"ours": set(), "theirs": set()}

    def record_base():
        for name, prompts in code["base"].items():
            play(name, prompts, "record", file)

    def edit(side):
        tests = code[side] = dict(code["base"])
        for name in chance.sample([f"test_{n}" for n in range(1, 9)], 5):
            if name in tests and chance.random() < 0.25:
                del tests[name]
                drop(name, file)
            else:
                tests[name] = [*tests.get(name, [])[: chance.randint(0, 2)], chance.choice(["same", side])]
                play(name, tests[name], chance.choice(["record", "missing"]), file)
                changed[side].add(name)

    diverge(record_base, lambda: edit("ours"), lambda: edit("theirs"))
    copies = [home.parent / name for name in ("base", "ours", "theirs")]
    for copy, revision in zip(copies, ("main~", "main", "other"), strict=True):
        copy.write_text(git("show", f"{revision}:{Path(file).as_posix()}"))
    cli("merge", *copies)
    git_merge()
    cli("merge")
    assert git("diff", "--name-only", "--diff-filter=U") == ""
    assert file.read_bytes() == copies[1].read_bytes()
    assert "no findings" in cli("check")

    server.stop()
    for side, other in (("ours", "theirs"), ("theirs", "ours")):
        for name, prompts in code[side].items():
            # A test that only the other side changed has that side's code after the merge.
            if name in changed[side] or code[other].get(name) == prompts:
                try:
                    play(name, prompts, file=file)
                except (CassetteMiss, CassetteWarning):  # pytest would try the other variant next
                    assert len(play(name, prompts, file=file, variant=1)) == len(prompts)
    kept = {test.split("::")[1].split()[0] for test in read_document(file.absolute()).tests}
    assert kept == (code["ours"].keys() & code["theirs"].keys()) | changed["ours"] | changed["theirs"]


@pytest.mark.parametrize(("is_ours_stale", "winner"), [(False, "Ours."), (True, "Theirs.")])
def test_of_the_same_requests_one_side_is_kept_whole(is_ours_stale, winner, play, diverge, cli, server):
    def record(answer, first="new"):
        server.say(answer, answer)
        play("test_a", [first, "b"], "record")
        FILE.write_text(FILE.read_text().replace("content: edited", "content: new"))

    ours = "edited" if is_ours_stale else "new"
    diverge(lambda: record("Base.", "old"), lambda: record("Ours.", ours), lambda: record("Theirs."))
    assert git_merge()
    with pytest.raises(CassetteFormatError, match="llmcassette merge"):
        load(FILE.absolute())
    assert cli("merge") == "Merged 1 cassette.\n"
    assert [call.text for call in load(FILE.absolute()).calls] == [winner, winner]


def test_an_edit_beats_the_deletion_of_its_file_and_gets_its_payload_back(play, diverge, cli, git, server, http):
    def record(text):
        server.script(Reply(random.Random(1).randbytes(5000)))
        with llm_cassette(FILE.absolute(), mode="record"):
            http.get(f"/{text}")

    diverge(lambda: record("old"), lambda: shutil.rmtree("cassettes"), lambda: record("new"))
    assert git_merge()
    cli("merge")
    git("commit", "-qm", "merged")
    assert git("status", "--porcelain") == ""
    with llm_cassette(FILE.absolute()):
        assert len(http.get("/new").content) == 5000


@pytest.fixture
def conflicted(play, diverge):
    files = [Path(f"cassettes/{n}.yaml") for n in range(3)]

    def record(prompt):
        return lambda: [play("test_a", [prompt], "record", file) for file in files]

    diverge(record("base"), record("ours"), record("theirs"))
    assert git_merge()
    return files


def test_a_merge_that_is_interrupted_loses_nothing_and_runs_again(conflicted, cli, play, monkeypatch):
    write = merge.write_atomically

    def write_once(*arguments):
        monkeypatch.setattr(merge, "write_atomically", lambda *_: 1 / 0)
        write(*arguments)

    monkeypatch.setattr(merge, "write_atomically", write_once)
    with pytest.raises(ZeroDivisionError):
        cli("merge")
    monkeypatch.setattr(merge, "write_atomically", write)
    assert "Merged 3 cassettes" in cli("merge")
    assert all(play("test_a", [side], file=file) for side in ("ours", "theirs") for file in conflicted)


def test_a_file_that_was_resolved_by_hand_is_not_overwritten(conflicted, cli, play):
    conflicted[0].unlink()
    play("test_a", ["third"], "record", conflicted[0])
    assert "`git add` it" in cli("merge", code=1)
    assert play("test_a", ["third"], file=conflicted[0])


def test_what_cannot_be_read_stays_a_conflict_with_both_sides(play, cli, home):
    play("test_a", ["base"], "record")
    text = FILE.read_text()
    Path("base").write_text(text)
    Path("ours").write_text(text.replace("Answer 1.", "Ours."))
    Path("theirs").write_text(text.replace("Answer 1.", "Theirs.").replace("llmcassette: 3", "llmcassette: 9"))
    assert "Upgrade llmcassette" in cli("merge", "base", "ours", "theirs", code=1)
    assert all(part in Path("ours").read_text() for part in ("<<<<<<<", "Ours.", "Theirs."))


def test_other_yaml_gets_gits_own_merge(cli, home):
    for name, text in (("base", "a: 1\n\nb: 1\n"), ("ours", "a: 2\n\nb: 1\n"), ("theirs", "a: 1\n\nb: 2\n")):
        Path(name).write_text(text)
    cli("merge", "base", "ours", "theirs")
    assert Path("ours").read_text() == "a: 2\n\nb: 2\n"


@pytest.mark.parametrize("keeps_mark", [True, False], ids=["format 2", "format 1"])
def test_a_call_that_a_line_merge_moved_finds_its_parent(keeps_mark, play, cli):
    histories = [[{"role": "system", "content": f"{word} " * 40}] for word in ("first", "second")]
    play("test_a", ["one", "two"], "record", history=histories[0])
    head, parent, child = FILE.read_text().replace("      - extends", "      - request:\0").split("      - request:")
    play("test_a", ["other"], "record", history=histories[1])
    stranger = FILE.read_text().split("      - request:")[1].removesuffix("end: true\n")
    child = child.replace("\0", "      - extends")
    child = child if keeps_mark else re.sub(r', "parent": "\w+"', "", child)
    FILE.write_text(f"{head}      - request:{parent}      - request:{stranger}{child}")

    assert [call.messages[0]["content"][:5] for call in load(FILE.absolute()).calls] == ["first", "secon", "first"]
    assert "no findings" in cli("check")
    with pytest.raises(CassetteMiss):
        play("test_a", ["two"], history=histories[1])

    FILE.write_text(f"{head}      - request:{stranger}{child}")
    assert load(FILE.absolute()).calls[1].messages[0]["content"][:6] == "second"
    assert "call 2: the key does not match" in cli("check", code=1)


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_payload_that_a_clean_merge_lost_comes_back(is_committed, diverge, cli, git, server, http, home):
    def record(name):
        server.script(Reply(random.Random(1).randbytes(5000)))
        with llm_cassette(home / f"cassettes/{name}.yaml", mode="record"):
            http.get(f"/{name}/{'0' * 32}.png")

    git("config", "merge.renames", "false")
    diverge(lambda: record("old"), lambda: shutil.rmtree("cassettes"), lambda: record("new"))
    assert git_merge() == 0
    if is_committed:
        git.commit()
    assert cli("merge").count("Restored") == 1
    git("commit", "-qm", "merged")
    assert git("status", "--porcelain") == ""
    with llm_cassette(home / "cassettes/new.yaml"):
        assert len(http.get(f"/new/{'0' * 32}.png").content) == 5000


@pytest.mark.parametrize("has_driver", [False, True])
@pytest.mark.parametrize("is_mask_removed", [False, True])
def test_a_mask_counts_only_if_both_sides_have_it(is_mask_removed, has_driver, play, diverge, cli):
    def record(prompt, masks="['re:order \\d+']"):
        Path("pyproject.toml").write_text(f"[tool.llmcassette]\nmask = {masks}\n")
        play("test_a", [prompt], "record")

    if has_driver:
        cli("init")
    theirs = ["order 2", "[]"] if is_mask_removed else ["order 2"]
    diverge(lambda: record("order 0"), lambda: record("order 1"), lambda: record(*theirs))
    assert git_merge() == (0 if has_driver else 1)
    cli("merge")
    assert re.findall(r"order (\d)", FILE.read_text()) == (["1", "2"] if is_mask_removed else ["1"])


def merged_by_driver(cli, **versions):
    """Each version is made by its function, from the base."""
    for name, change in versions.items():
        if name != "base":
            shutil.copy("base", FILE)
        change()
        shutil.copy(FILE, name)
    cli("merge", "base", "ours", "theirs", FILE)
    shutil.copy("ours", FILE)
    return read_document(FILE.absolute())


@pytest.mark.parametrize(("last_prompt", "answers"), [("b", [3, 4]), ("edited", [3, 5, 4, 6])])
def test_the_blocks_of_one_test_are_merged_together(last_prompt, answers, play, cli):
    def record(second="b"):
        play("test_a", ["a"], "record")
        play("test_a#2", [second], "record")

    merged = merged_by_driver(cli, base=record, ours=record, theirs=lambda: record(last_prompt))
    assert re.findall(r"Answer (\d)", merged.content.decode()) == list(map(str, answers))


@pytest.mark.parametrize("their_test", [None, "test_b", "test_a"])
def test_both_sides_comments_stay(their_test, play, cli):
    def comment(on, text):
        FILE.write_text(re.sub(f"(?m)^.*{on}", f"# {text}\n\\g<0>", FILE.read_text(), count=1))

    def ours():
        play("test_a", ["ours"], "record")
        comment("Answer 3", "Ours.")

    def theirs():
        if their_test:
            play(their_test, ["theirs"], "record")
        comment("Answer 4" if their_test else "Answer 2", "Theirs.")

    def base():
        play("test_a", ["a"], "record")
        play("test_b", ["b"], "record")

    merged = merged_by_driver(cli, base=base, ours=ours, theirs=theirs)
    assert re.findall("# (.*)", merged.content.decode()) == ["Ours.", "Theirs."]
