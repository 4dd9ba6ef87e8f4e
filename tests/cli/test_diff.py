import base64
import contextlib
import json
import os
import shutil
import subprocess
import sys

import pytest
import vcr

from llmcassette import llm_cassette
from tests.support.answers import Tool
from tests.support.apps import ask

KEY = "sk-proj-" + "Ab1" * 12
VCR = """\
interactions:
- request:
    body: '{"model": "gpt-4o", "messages": [{"role": "user", "content": "Hello"}]}'
    headers:
      authorization: [Bearer %s]
    method: POST
    uri: https://api.openai.com/v1/chat/completions
  response:
    body: {string: '{"choices": [{"message": {"content": "Hi there, how are you?"}}]}'}
    headers:
      content-type: [application/json]
    status: {code: 200, message: OK}
version: 1
"""


def changes(cli, *arguments, code=1):
    data = json.loads(cli("diff", "--format", "json", *arguments, code=code))
    return [(change["kind"], change["subject"]) for change in data["changes"]]


def picture(seed):
    data = base64.b64encode(b"\x89PNG\0" + bytes([seed, *range(256)]) * 20).decode()
    return [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}]


def test_the_exit_code_follows_the_changes_and_fail_on(cli, git, tape):
    tape()
    git.commit()
    assert cli("diff") == "No cassette changes.\n"
    tape(answer="Hello there, how are you?")
    assert "answer: [-Hi-]{+Hello+} there, how are you?" in cli("diff", code=1)
    cli("diff", "--fail-on", "behaviour,drift")
    cli("diff", "--fail-on", "none")
    cli("diff", "--fail-on", "Behavior, wording", code=1)
    assert "The kinds are" in cli("diff", "--fail-on", "words", code=2)


def test_added_deleted_and_renamed_files(cli, git, tape, home):
    tape("kept.yaml", "One")
    tape("gone.yaml", "Two").write_text((home / "cassettes/gone.yaml").read_text().replace("::test_", "::test_b"))
    git.commit()
    git("mv", "cassettes/kept.yaml", "cassettes/naïve name.yaml")
    assert "cassettes/kept.yaml -> cassettes/naïve name.yaml" in cli("diff")
    tape("naïve name.yaml", "One more")
    git("rm", "cassettes/gone.yaml")
    tape("new.json", "Three").write_text((home / "cassettes/new.json").read_text().replace("::test_", "::test_c"))
    assert changes(cli) == [("request", "user message"), ("added", "call"), ("removed", "call")]


def test_the_base_is_the_merge_base(cli, git, tape):
    tape()
    git.commit()
    git("branch", "feature")
    tape("others.yaml")
    git.commit()
    git("checkout", "-q", "feature")
    tape(answer=Tool("wave", {}))
    git.commit()
    assert changes(cli, "--base", "main") == [("behaviour", "tool call"), ("wording", "answer")]
    git("checkout", "-q", "main")
    assert changes(cli, "--base", "main", "--head", "feature")[0] == ("behaviour", "tool call")


def test_a_repository_with_no_commit_and_a_run_from_a_subfolder(cli, git, tape, monkeypatch):
    path = tape()
    tape("sub/b.yaml", "Other")
    monkeypatch.chdir(path.parent)
    assert changes(cli) == [("added", "call")] * 2
    assert changes(cli, "sub") == [("added", "call")]


def test_an_ignored_new_file_is_laid_over_its_cassette(cli, git, tape, home):
    (home / ".gitignore").write_text("*.new\n")
    path = tape()
    git.commit()
    tape(answer="Go away now, please.", fails=True)
    for arguments in ([], [path, f"{path}.new"]):
        assert changes(cli, *arguments) == [("wording", "answer")]
    assert "cassettes/a.yaml.new" in cli("diff", code=1)


def test_payloads_are_read_from_the_revision(cli, git, tape, home):
    tape(question=picture(1))
    git.commit()
    shutil.rmtree(home / "cassettes")
    tape(question=picture(2))
    assert changes(cli) == [("request", "messages[0].content[0].image_url.url")]
    assert "characters of base64" in cli("diff", code=1)


def test_two_folders_need_no_git_and_other_files_are_passed_over(cli, tape, home):
    tape()
    shutil.copytree("cassettes", "before")
    (home / "cassettes/settings.yaml").write_text("a: &x !Ref [1]\nb: *x\n")
    path = home / "cassettes/a.yaml"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert changes(cli, "before", "cassettes", code=0) == []
    tape(question="Hello again")
    assert changes(cli, "before", "cassettes") == [("request", "user message")]


def test_other_yaml_in_the_repository_is_passed_over_even_if_broken(cli, git, home):
    (home / "chart.yaml").write_text("{{ not yaml")
    (home / "package.json").write_text('{"llmcassette": "1.0"}')
    cli("diff")


def test_convert_spares_installed_packages(cli, home):
    theirs = home / "env/lib/site-packages/other/cassettes/old.yaml"
    theirs.parent.mkdir(parents=True)
    theirs.write_text(VCR % KEY)
    assert "Found no" in cli("convert", ".")
    assert theirs.read_text() == VCR % KEY


def test_convert_removes_what_the_project_redacts(cli, home, server, gpt):
    (home / "pyproject.toml").write_text('[tool.llmcassette]\nredact = ["re:ACME-[0-9]+"]\n')
    path = home / "cassettes/old.yaml"
    server.say("Noted ACME-2222.")
    with vcr.use_cassette(str(path)):
        ask(gpt, "Mine is ACME-1111.")
    assert "llmcassette convert" in cli("check", code=1)
    assert "secrets removed" in cli("convert", path)
    assert "ACME" not in path.read_text()
    cli("check")
    with llm_cassette(path, redact=["re:ACME-[0-9]+"]):
        assert ask(gpt, "Mine is ACME-1111.").startswith("Noted ")


def test_an_imported_recording_is_named_in_words(cli, git, tape, home):
    (home / "cassettes").mkdir()
    (home / "cassettes/a.yaml").write_text(VCR % KEY)
    for command in (["show", "cassettes/a.yaml"], ["diff"]):
        for output in ("text", "html"):
            assert "(imported recording)" in cli(*command, "--format", output, code=int(command == ["diff"]))
    git.commit()
    (home / "cassettes/a.yaml").unlink()
    tape()
    assert "(imported recording) -> test_app.py::test_a" in cli("diff", code=1)


def test_converting_changes_nothing_and_shows_no_secret(cli, git, home):
    (home / "cassettes").mkdir()
    (home / "cassettes/old.yaml").write_text(VCR % KEY)
    assert KEY not in cli("diff", code=1)
    git.commit()
    assert "llmcassette convert cassettes/old.yaml" in cli("check", "--fix", code=1)
    assert (home / "cassettes/old.yaml").read_text() == VCR % KEY
    cli("convert", "cassettes")
    cli("diff")
    assert 'alias "gpt-4o"' in cli("check", code=1)


@pytest.mark.parametrize("output", ["text", "markdown", "json", "html"])
def test_a_secret_that_was_edited_in_is_never_shown(cli, git, tape, output):
    path = tape()
    git.commit()
    path.write_text(path.read_text().replace("Hello", f"Use {KEY}"))
    shown = cli("diff", "--format", output, code=1)
    assert KEY not in shown + cli("show", path)
    assert "REDACTED" in shown


def test_output_never_overwrites_a_cassette(cli, git, tape):
    path = tape()
    before = path.read_bytes()
    for command in (["show", path], ["diff"]):
        assert "would overwrite" in cli(*command, "-o", path, code=2)
    assert path.read_bytes() == before
    for _ in range(2):
        cli("diff", "--format", "json", "-o", "review.json", code=1)


def test_each_error_is_one_line(cli, home, tape, request):
    path = tape()
    assert "not a git repository" in cli("diff", code=2)
    assert "nowhere does not exist" in cli("diff", path, "nowhere", code=2)
    assert "two files or two folders" in cli("diff", path, home, code=2)
    assert "No such file" in cli("show", "nowhere", code=2)
    git = request.getfixturevalue("git")
    git.commit()
    assert "'nope' is not in this repository" in cli("diff", "--base", "nope", code=2)
    assert "is not in this repository" in cli("diff", "--base=--output=x", code=2)
    assert "use --base main" in cli("diff", "main", code=2)
    assert "No such file" in cli("diff", "-o", "no/folder.txt", code=2)
    for damaged in (path.read_bytes()[:300], b"", b"\xff\xfe\0junk"):
        path.write_bytes(damaged)
        for command in (["diff"], ["show", path], ["stats"]):
            assert "a.yaml, line" in cli(*command, code=2)


def test_a_shallow_clone_is_told_what_to_fetch_and_that_works(cli, git, tape, home, monkeypatch):
    tape()
    git.commit()
    git("checkout", "-qb", "feature")
    tape(question="Hello again")
    git.commit()
    git("clone", "-q", "--depth=1", home.as_uri(), home.parent / "clone")
    monkeypatch.chdir(home.parent / "clone")
    advice = cli("diff", "--base", "origin/main", code=2).split("`")[1]
    git("fetch", "-q", "--depth=1", "origin", "main:refs/remotes/origin/main")
    assert "no common ancestor in this shallow clone" in cli("diff", "--base", "origin/main", code=2)
    git(*advice.split()[1:])
    assert changes(cli, "--base", "origin/main") == [("request", "user message")]


def test_colour_is_for_a_terminal_only(cli, git, tape):
    tape(answer="\x1b[2Jgone")
    assert "\x1b" not in cli("diff", code=1)
    coloured = cli("diff", code=1, color=True)
    assert "\x1b[32m" in coloured
    assert "\x1b[2J" not in coloured
    assert "\x1b" not in cli("diff", code=1, color=True, env={"NO_COLOR": "1"})


def test_a_terminal_that_lacks_a_character_still_gets_the_review(git, tape):
    tape(answer="晴れ")
    command = [sys.executable, "-m", "llmcassette.cli", "diff"]
    result = subprocess.run(command, capture_output=True, env={**os.environ, "PYTHONIOENCODING": "cp1252"}, check=False)
    assert (result.returncode, result.stderr) == (1, b"")
    assert rb"\u6674" in result.stdout


def test_git_diff_shows_the_conversation_after_init(cli, git, tape, home):
    cli("init")
    tape(question=picture(1))
    git.commit()
    shutil.rmtree(home / "cassettes")
    path = tape(question=picture(2), answer="A cat.")
    assert "+       answer | A cat." in git("diff", path)
    path.write_text("<<<<<<< damaged\n")
    assert "+<<<<<<< damaged" in git("diff", path)


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_long_work_shows_progress_on_a_terminal(tape):
    path = tape()
    for number in range(20):
        shutil.copy(path, path.with_stem(str(number)))
    ours, theirs = os.openpty()
    command = [sys.executable, "-m", "llmcassette.cli", "check"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env={**os.environ, "TERM": "xterm"}) as run:
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 4096):
                shown += chunk
        os.close(ours)
        assert b"Checking" in shown
        assert run.stdout.read() == b"Checked 21 files: no findings.\n"


def test_help_gives_each_commands_job_in_full(cli):
    assert "...\n" not in cli("--help").partition("Commands:")[2]


def test_version(cli):
    assert cli("--version").startswith("llmcassette 0.")
