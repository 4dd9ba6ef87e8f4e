"""The shell steps of the workflows that init writes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from llmcassette import load
from llmcassette.reports.changes import COMMENT_SIGNATURE
from tests.support import junit
from tests.support.github import GitHub

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the workflows run on Linux")

RECORD, NIGHTLY = "llmcassette-record.yml", "llmcassette-nightly.yml"
BRANCH = "fix/$(false)';`false`\"x"
KEY = "made-up-key-0123456789"
CASSETTE = "llmcassette: 1\nend: true\n"
PAYLOAD = f"cassettes/blobs/{'a' * 32}.png"
APP = """
import json, os, urllib.request, pytest
from llmcassette import llm_cassette

def ask(text):
    body = json.dumps({"model": "gpt-4o-2024-08-06", "messages": [{"role": "user", "content": text}]})
    headers = {"content-type": "application/json", "authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}
    request = urllib.request.Request(os.environ["APP_URL"] + "/v1/chat/completions", body.encode(), headers)
    return json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]

def image(filler):
    return "data:image/png;base64," + filler * 4000

@llm_cassette("good.yaml")
def test_good():
    open("notes.json", "w").write("{}")
    assert ask(image("A"))
"""
FAILING = """
@pytest.mark.parametrize("name", ["``` <b>@team"])
@llm_cassette("bad.yaml")
def test_bad(name):
    assert not ask(image("B"))
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture
def hub(cli, git, home, server, monkeypatch):
    """`hub.start` pushes a project to main, and `hub.propose` pushes a branch and labels its pull request."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "llmcassette.pytest_plugin")
    monkeypatch.setenv("APP_URL", server.url)
    hub = GitHub(home.parent / "hub")
    git("remote", "add", "origin", hub.remote)

    def start(files=None, root="."):
        write(files or {})
        with monkeypatch.context() as patch:
            patch.chdir(root)
            cli("init")
        git.commit()
        git("push", "-q", "origin", "main")
        git("checkout", "-qb", BRANCH)

    def propose(files):
        write(files)
        git.commit()
        git("push", "-q", "origin", BRANCH)
        label()

    def label():
        hub.context["github.sha"] = hub.context["github.event.pull_request.head.sha"] = hub.head()
        hub.answer("7", hub.head())

    hub.start, hub.propose, hub.label = start, propose, label
    hub.head = lambda: git("-C", hub.remote, "rev-parse", BRANCH).strip()
    hub.answer("permission", "write")
    hub.context |= {
        "github.base_ref": "main",
        "github.event.label.name": "llm-record",
        "github.event.sender.login": "maintainer",
        "github.event.pull_request.number": "7",
        "github.event.pull_request.head.ref": BRANCH,
        "github.event.pull_request.head.repo.full_name": "o/r",
        "secrets.OPENAI_API_KEY": KEY,
    }
    return hub


def test_a_label_records_and_pushes_and_then_nothing_is_missing(hub, git, server):
    hub.start({"my app/pyproject.toml": '[tool.llmcassette]\ndir = "my tapes"\n', ".gitignore": "*.gz\n"}, "my app")
    hub.propose({"my app/test_app.py": APP})
    approved = hub.head()
    hub.context["vars.LLMCASSETTE_RECORD_BUDGET"] = "0.25"
    assert set(hub.run(RECORD, skip=["Review"]).values()) == {"success"}
    assert "a budget of $0.25" in hub.logs["Record"]
    assert [request.headers["authorization"] for request in server.requests] == [f"Bearer {KEY}"]
    git("pull", "-q", "origin", BRANCH)
    assert git("rev-parse", "HEAD^").strip() == approved
    payload, cassette = git("diff", "--name-only", approved).splitlines()
    assert payload.startswith("my app/my tapes/blobs/")
    assert load(Path(cassette).absolute()).calls[0].text == "Answer 1."
    comment = hub.read("comment")
    assert comment.startswith(f"{COMMENT_SIGNATURE}\n[This run]")
    assert f"Replay: **success**. Check: **success**.\nPushed the new recordings as {hub.head()}" in comment
    assert "The review could not be written" in comment
    assert "gh run download" not in comment
    assert "DELETE repos/o/r/issues/7/labels/llm-record" in hub.read("calls")

    hub.label()
    recorded = hub.head()
    hub.answer("comments", "41")
    assert set(hub.run(RECORD, skip=["Replay", "Check", "Review"]).values()) == {"success"}
    assert (hub.head(), len(server.requests)) == (recorded, 1)
    assert "No cassette changed" in hub.read("comment")
    assert "PATCH repos/o/r/issues/comments/41 " in hub.read("calls")


def test_what_was_paid_for_survives_a_failing_test_and_a_moved_branch(hub, git, cli, server, home):
    hub.start()
    hub.propose({"test_app.py": APP + FAILING})
    approved = hub.head()
    hub.run(RECORD, "approve")
    write({"test_later.py": APP.replace("good", "later")})
    git.commit()
    git("push", "-q", "origin", BRANCH)
    moved = hub.head()
    server.say("Fine.", "</pre>@team $(false)")
    hub.run(RECORD, "record", "publish", skip=["Check"])
    assert hub.results == {"approve": "success", "record": "failure", "publish": "failure"}
    assert (hub.head(), len(server.requests)) == (moved, 2)
    comment = hub.read("comment")
    assert comment.startswith(
        f"{COMMENT_SIGNATURE}\n## Tests that fail with the new answers: 1\n\n"
        "    FAILED test_app.py::test_bad[``` <b>@team]"
    )
    assert "the branch has moved" in comment
    assert "## Cassettes: " in comment
    assert "</pre>@team" not in comment

    # The comment's own commands bring it all back.
    (home / "recordings-99").symlink_to(hub.artifacts / "recordings")
    commands = [line for line in comment.splitlines() if line.startswith(("    git ", "    tar "))]
    subprocess.run(["bash", "-ec", "\n".join(commands)], check=True)
    cli("accept")
    assert load(home / "cassettes/good.yaml").calls[0].text == "Fine."
    assert load(home / "cassettes/bad.yaml").calls[0].text == "</pre>@team $(false)"

    # Had the branch stayed, the passing test's cassette would have been pushed, with its payload alone.
    git("-C", hub.remote, "update-ref", f"refs/heads/{BRANCH}", approved)
    assert hub.run(RECORD, "publish")["publish"] == "success"
    payload, cassette = git("-C", hub.remote, "diff", "--name-only", approved, BRANCH).splitlines()
    assert cassette == "cassettes/good.yaml"
    assert Path(payload).name in Path(cassette).read_text()
    assert "tar -xf" in hub.read("comment")


@pytest.mark.parametrize(
    ("context", "answer", "said"),
    [
        ({"github.event.pull_request.head.repo.full_name": "fork/r"}, None, ":refs/heads/record-7\n    gh pr create"),
        ({}, ("permission", "read"), "write access"),
        ({}, ("7", "0" * 40), "the branch has moved"),
    ],
    ids=["fork", "no-maintainer", "moved"],
)
def test_a_request_is_refused_before_anything_is_paid_for(hub, context, answer, said):
    hub.start()
    hub.propose({"test_app.py": APP})
    hub.context |= context
    if answer:
        hub.answer(*answer)
    assert hub.run(RECORD) == {"approve": "failure", "record": "skipped", "publish": "skipped"}
    assert said in hub.read("summary")


def test_nothing_runs_until_it_is_asked_for(hub):
    hub.start()
    hub.context["github.event.label.name"] = "bug"
    hub.run(RECORD)
    assert list(hub.run(NIGHTLY).values()) == ["skipped"] * 4


@pytest.mark.parametrize(
    ("name", "text", "is_pushed"),
    [
        ("tests/old.yaml", CASSETTE, True),
        ("cassettes/a.json", '{"llmcassette": 2, "end": true}', True),
        ("app.py", CASSETTE, False),
        ("settings.yaml", CASSETTE, False),
        ("cassettes/notes.yaml", "llmcassette: 0.1.0\n", False),
        (".github/a.yml", CASSETTE, False),
        (PAYLOAD, "version https://git-lfs.github.com/spec/v1\n", False),
        ("cassettes/kept.yaml", None, False),
    ],
)
def test_only_cassettes_and_payloads_are_pushed(hub, git, name, text, is_pushed):
    hub.start()
    hub.propose({"tests/old.yaml": "interactions: []\n", "settings.yaml": "a: 1\n", "cassettes/kept.yaml": CASSETTE})
    approved = hub.head()
    write({name: text}) if text else os.remove(name)
    git("add", "-A")
    write({hub.artifacts / "recordings/cassettes.patch": git("diff-index", "--cached", "--binary", "HEAD")})
    hub.context["needs.record.outputs.kept"] = "success"
    hub.run(RECORD, "publish", skip=["Comment"])
    assert (hub.head() != approved) == is_pushed
    assert (f"Refused: {name}" not in hub.logs["Push"]) == is_pushed


@pytest.mark.parametrize(
    ("existing", "review", "sent"),
    [
        ("", "## Cassettes: 1 change", "POST repos/o/r/issues/7/comments"),
        ("41\n42", None, "PATCH repos/o/r/issues/comments/41"),
        ("", None, None),
    ],
)
def test_the_review_keeps_one_comment(hub, cli, existing, review, sent):
    hub.start()
    hub.answer("comments", existing)
    # A stand-in for the command, which writes this review to whatever --output names.
    (hub.folder / "review").write_text(review or cli("diff", "--format", "markdown"))
    (hub.folder / "llmcassette").write_text('#!/bin/bash\ncp "$HUB/review" "${*: -1}"\n')
    (hub.folder / "llmcassette").chmod(0o755)
    assert hub.run("llmcassette.yml", skip=["Replay", "Check"]) == {"cassettes": "success"}
    writes = [" ".join(call.split()[3:5]) for call in hub.read("calls").splitlines() if "--method" in call]
    assert writes == [sent] * bool(sent)


@pytest.mark.parametrize(("evals", "result"), [(5, "success"), (1, "failure")])
def test_the_nightly_runs_share_the_budget_and_need_no_eval_tests(hub, evals, result):
    hub.start()
    (hub.folder / "python").write_text(
        f"""#!/bin/bash
        [ "$1" = -m ] || exec '{sys.executable}' "$@"
        echo "$*"
        [ "$3" = --llm-mode=verify ] || exit {evals}"""
    )
    (hub.folder / "python").chmod(0o755)
    hub.context |= {"vars.LLMCASSETTE_NIGHTLY": "true", "vars.LLMCASSETTE_NIGHTLY_BUDGET": "3"}
    assert hub.run(NIGHTLY) == {"nightly": result}
    assert "--llm-confirm 3 --llm-keep --llm-budget 1.5 " in hub.logs["Verify"]
    assert "--llm-tier eval --llm-budget 1.5 " in hub.logs["Evals"]


def test_the_nightly_run_keeps_a_changed_answer_and_its_junit_files(hub, cli, server, home):
    write({"test_app.py": APP})
    server.say("Yes.", *["No."] * 4)
    subprocess.run([sys.executable, "-Bm", "pytest", "--llm-mode=record"], env=os.environ | {"OPENAI_API_KEY": KEY})
    hub.start()
    hub.context["vars.LLMCASSETTE_NIGHTLY"] = "true"
    assert hub.run(NIGHTLY) == {"nightly": "failure"}
    assert len(server.requests) == 5
    assert "CassetteDrift" in (hub.artifacts / "junit/verify.xml").read_text()
    assert 'tests="0"' in (hub.artifacts / "junit/evals.xml").read_text()
    subprocess.run(["tar", "-xf", hub.artifacts / "recordings/new-files.tar"], check=True)
    cli("accept")
    assert load(home / "cassettes/good.yaml").calls[0].text == "No."


def test_the_nightly_run_keeps_a_history_and_fails_on_a_trend(hub):
    hub.start()
    hub.context["vars.LLMCASSETTE_NIGHTLY"] = "true"
    (hub.folder / "python").write_text(
        f'#!/bin/bash\n[ "$1" = -m ] || exec \'{sys.executable}\' "$@"\nmkdir -p "$RUNNER_TEMP/junit"\n'
        'cp "$HUB/tonight.xml" "$RUNNER_TEMP/junit/evals.xml"'
    )
    (hub.folder / "python").chmod(0o755)
    junit.write_run(hub.artifacts / "history/2020-01-01/evals.xml", 0, [junit.case("test_a", (40, 40))])
    junit.write_run(hub.folder / "tonight.xml", 1, [junit.case("test_a", (20, 40))])
    hub.answer("artifacts", "98")
    assert hub.run(NIGHTLY) == {"nightly": "failure"}
    assert "dropped from 100% (40/40)" in hub.read("summary")
    assert len(list(hub.artifacts.glob("history/*/evals.xml"))) == 2
    assert (hub.artifacts / "trend/trend.html").exists()
