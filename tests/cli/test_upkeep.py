"""check, accept, reject and stats."""

import json
import os
import re
from pathlib import Path

import pytest
import yaml

from llmcassette import load
from llmcassette.files.storage import pending_path, read_document

KEY = "sk-proj-" + "Ab1" * 12


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_check_passes_what_was_recorded_and_allowed(cli, tape, home):
    tape(question=f"My key is {KEY}")
    tape("b.json", model="gpt-4o", allow_aliases=["gpt-4o"])
    (home / "cassettes/notes.yaml").write_text("a: 1\n")
    assert cli("check") == "Checked 2 files: no findings.\n"
    assert "invalid" in cli("check", "cassettes/notes.yaml", code=1)
    assert "does not exist" in cli("check", "nowhere", code=2)


def test_check_reports_every_file_and_finds_those_kept_elsewhere(cli, tape, home):
    tape("cut.yaml").write_text((home / "cassettes/cut.yaml").read_text()[:200])
    edit(tape("../tests/edited.yaml"), "Hello", "Goodbye")
    tape("failed.yaml", fails=True)
    found = re.findall(r"^(\S+?)(?::\d+)?: (\w+):", cli("check", code=1), re.MULTILINE)
    assert found == [
        ("cassettes/cut.yaml", "invalid"),
        ("cassettes/failed.yaml.new", "pending"),
        ("tests/edited.yaml", "key"),
    ]


def test_a_hidden_cassette_folder_is_found(cli, git, tape, home):
    (home / "pyproject.toml").write_text('[tool.llmcassette]\ndir = ".tapes"\n')
    cli("init")
    tape("../.tapes/a.yaml", fails=True)
    assert ".tapes/a.yaml.new: pending" in cli("check", code=1)
    assert ".tapes/a.yaml.new" in cli("diff", code=1)


def test_an_alias_needs_the_recording_or_the_project_to_allow_it(cli, tape, home):
    path = tape(model="gpt-4o", allow_aliases=True)
    path.write_text(re.sub(r" *allowed_aliases:.*\n", "", path.read_text()))
    assert 'allow_aliases = ["gpt-4o"]' in cli("check", "--fix", code=1)
    (home / "pyproject.toml").write_text('[tool.llmcassette]\nallow_aliases = ["gpt-*"]\n')
    cli("check")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Hello", f"Use {KEY}"),
        ("how are you", f"it is {KEY}"),
        ("tests:\n", f"# {KEY}\ntests:\n"),
        ("method: POST", f"method: POST\n          headers: {{x-api-key: {KEY[8:]}}}"),
        ("/completions", f"/completions?api_key={KEY[8:]}"),
    ],
)
def test_fix_removes_a_secret_that_check_never_prints(cli, tape, old, new):
    path = tape()
    edit(path, old, new)
    said = cli("check", code=1)
    assert "secret:" in said
    said += cli("check", "--fix")
    assert "revoke" in said
    assert KEY[8:] not in said + path.read_text()
    assert len(load(path).calls) == 1
    cli("check")


def test_fix_applies_a_pattern_added_later_and_leaves_clean_files_alone(cli, tape, home):
    path, clean = tape(question="Customer C-12345"), tape("clean.yaml")
    edit(clean, "tests:\n", "# a note\ntests:\n")
    (home / "pyproject.toml").write_text("[tool.llmcassette]\nredact = ['C-\\d+']\n")
    cli("check", code=1)
    cli("check", "--fix")
    assert "C-12345" not in path.read_text()
    assert "# a note" in clean.read_text()


def test_age(cli, tape):
    path = tape()
    cli("check", "--max-age", "1")
    path.write_text(re.sub(r"\d{4}-\d\d-\d\dT", "2020-01-01T", path.read_text()))
    cli("check")
    assert "days ago" in cli("check", "--max-age", "12w", code=1)
    assert "90d" in cli("check", "--max-age", "soon", code=2)


@pytest.fixture
def two_pending(tape):
    """A cassette of tests a, b and c, and new attempts of a and b."""
    path = tape(answer="old")
    tape(answer="new", fails=True)
    for file, names in ((path, "abc"), (pending_path(path), "ab")):
        document = read_document(file)
        (test,) = document.tests
        copies = {f"t.py::test_{name}": document.recording(test) for name in names}
        file.write_bytes(document.replacing({test: None, **copies}).content)
    return path


def answers(path):
    return [call.text for call in load(path).calls]


def test_accept_goes_test_by_test(cli, two_pending):
    cli("accept", two_pending, "--test", "test_b")
    assert answers(two_pending) == ["old", "new", "old"]
    assert "No .new file has a test" in cli("accept", "--test", "test_b", code=2)
    cli("accept")
    assert answers(two_pending) == ["new", "new", "old"]
    assert "stopped_early" not in two_pending.read_text()
    assert cli("accept") == "There are no .new files.\n"


def test_reject_goes_test_by_test(cli, two_pending):
    cli("reject", "--test", "test_a")
    assert read_document(pending_path(two_pending)).tests == ["t.py::test_b"]
    cli("reject", two_pending)
    assert os.listdir(two_pending.parent) == ["a.yaml"]
    assert answers(two_pending) == ["old"] * 3


@pytest.mark.parametrize("suffix", ["", ".new"])
def test_accept_loses_nothing_to_a_damaged_file(cli, two_pending, suffix):
    edit(Path(f"{two_pending}{suffix}"), "end: true", "")
    before = {file: file.read_bytes() for file in two_pending.parent.iterdir()}
    assert "truncated" in cli("accept", code=2)
    assert {file: file.read_bytes() for file in two_pending.parent.iterdir()} == before
    cli("reject")
    assert not pending_path(two_pending).exists()


def test_reject_spares_another_tools_new_file(cli, home):
    other = home / "deploy/values.yaml.new"
    other.parent.mkdir()
    other.write_text("{{ not yaml")
    for path in (other, other.parent):
        assert "is not a recording" in cli("reject", path, code=2)
    assert other.exists()


def test_reject_drops_only_the_payloads_that_nothing_else_needs(cli, tape, home):
    def image(filler):
        return "data:image/png;base64," + filler * 4000

    tape(question=image("A"))
    kept = os.listdir(home / "cassettes/blobs")
    tape("b.yaml", image("A"), fails=True)
    tape("c.yaml", image("B"), fails=True)
    cli("reject")
    assert os.listdir(home / "cassettes/blobs") == kept


def test_stats(cli, tape):
    assert cli("stats") == "Found no cassettes.\n"
    paths = [tape(), tape("b.yaml"), tape("c.yaml", model="my-own-model")]
    data = json.loads(cli("stats", "--format", "json"))
    # Ten tokens in at $2.50 a million, and five out at $10.
    assert data["models"]["gpt-4o-2024-08-06"]["cost"] == pytest.approx(2 * 0.000075)
    assert data["models"]["my-own-model"]["cost"] is None
    assert (data["total"]["calls"], data["total"]["input_tokens"], data["total"]["unpriced_calls"]) == (3, 30, 1)
    assert data["total"]["bytes"] == sum(path.stat().st_size for path in paths)
    text = cli("stats", "--top", "1")
    assert "re-record would cost at least $0.00015 at list prices, with 1 call of unknown price" in text
    assert "and 2 more files" in text


def test_the_pre_commit_hook_runs_check(cli, home):
    (hook,) = yaml.safe_load((Path(__file__).parents[2] / ".pre-commit-hooks.yaml").read_text())
    assert "Checked 0 files" in cli(*hook["entry"].split()[1:])
