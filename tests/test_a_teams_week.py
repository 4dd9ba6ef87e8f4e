"""A team's week from end to end, with real git: one edit, a quiet nightly run, and two branches."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.support_desk import APP, TESTS, WobblyModel


@pytest.fixture
def model(server):
    server.respond = WobblyModel()
    return server.respond


@pytest.fixture
def run(home, server, model, git, cli, monkeypatch):
    """Runs pytest in a committed project whose fifty tests are recorded."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "llmcassette.pytest_plugin")
    monkeypatch.setenv("APP_URL", server.url)
    monkeypatch.setenv("CI", "true")  # where pytest does not shorten its summary's lines

    def run(*arguments, outcome):
        command = [sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
        output = subprocess.run(command, capture_output=True, text=True, timeout=300).stdout
        print(output)
        assert re.search(rf"^{outcome} in [\d.]+s", output, re.MULTILINE)
        return output

    Path("app.py").write_text(APP)
    Path("test_desk.py").write_text(TESTS)
    cli("init")
    run("--llm-mode=record", outcome="50 passed")
    git.commit()
    return run


def edit(old, new, *files):
    for file in map(Path, files or ["app.py"]):
        file.write_text(file.read_text().replace(old, new))


def cassettes():
    return list(Path("cassettes").rglob("*.yaml"))


def test_one_edit_is_one_message_and_the_regression_leads_the_review(run, model, cli):
    edit("Be brief", "Be kind")
    for workers in ([], ["-p", "xdist.plugin", "-n2"]):
        output = run(*workers, outcome="50 failed")
        assert output.count("[-brief-]{+kind+}") == 2, "once for the first failure, and once in the summary"
        assert re.findall(r"LLMCASSETTE_MODE=.*", output) == ["LLMCASSETTE_MODE=missing pytest test_desk.py"]
        assert "edit 1: 50 tests, about $0.0045 to record" in output
        assert len(output.splitlines()) < 50 + 25

    model.regressed = {"Ticket 31"}
    run("--llm-mode=missing", outcome="50 passed")
    review = cli("diff", code=1)
    print(review)
    subjects = re.findall(r"^  (\S[^:]*):", review, re.MULTILINE)
    assert subjects[:2] == ["output queue", "output confidence"]
    assert subjects.count("output confidence") == 1


def test_the_nightly_run_is_quiet_until_the_model_changes(run, model, server):
    noisy = run("--llm-mode=verify", outcome=r"\d+ failed(, \d+ passed)?")
    assert "ERROR" not in noisy

    output = run("--llm-mode=verify", "--llm-confirm", "3", outcome="50 passed")
    (line,) = re.findall(r"^  (varies = .*)", output, re.MULTILINE)
    assert line == 'varies = { "confidence" = 0.1, "escalate.note" = "any" }'

    model.regressed = {"Ticket 31", "Complaint 4"}
    output = run("--llm-mode=verify", "--llm-confirm", "3", outcome="2 failed, 48 passed")
    assert "output queue: [-repair-]{+sales+}" in output

    Path("pyproject.toml").write_text(f"[tool.llmcassette]\n{line}\n")
    server.requests.clear()
    run("--llm-mode=verify", outcome="2 failed, 48 passed")
    model.regressed = set()
    run("--llm-mode=verify", "--llm-confirm", "3", outcome="50 passed")
    assert len(server.requests) == 2 * 60


def test_editing_the_cassettes_gives_no_false_comfort(run, cli, server):
    edit("Be brief", "Be kind", "app.py", *cassettes())
    assert cli("check", code=1).count(": key: ") == 50
    assert cli("diff", "--fail-on", "behaviour", code=1).startswith("Stale answers in 50 of 50")
    cli("check", "--fix")
    assert cli("check").count(": stale: ") == 50
    cli("check", "--strict", code=1)
    review = cli("diff", "--fail-on", "behaviour", code=1)
    print(review)
    assert re.findall(r"^  (\S[^:]*):", review, re.MULTILINE) == ["stale", "system prompt"]
    run(outcome="50 passed")

    server.requests.clear()
    run("--llm-mode=missing", outcome="50 passed")
    assert len(server.requests) == 60
    cli("check", "--strict")


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_two_branches_that_both_recorded_merge_and_pay_once(how, run, git, cli, server):
    def branch(name, word, test):
        git("checkout", "-qb", name, "main")
        edit("Be brief", f"Be {word}")
        Path(f"test_{name}.py").write_text(TESTS.split("@")[0] + test)
        run("--llm-mode=missing", outcome="51 passed")
        git.commit()

    for name, word in (("left", "kind"), ("right", "calm")):
        branch(name, word, f"@llm_cassette('handling.yaml')\ndef test_{name}(): app.triage('Ticket 99')\n")
    server.stop()
    merging = subprocess.run(["git", how, "left"], capture_output=True, text=True)
    assert re.findall("CONFLICT.* in (.*)", merging.stdout) == ["app.py"]
    assert cli("check").count(": variants: ") == 50

    for side in ("left", "right"):
        git("checkout", side, "--", "app.py")
        run("-W", "error::llmcassette.CassetteWarning", "test_desk.py", f"test_{side}.py", outcome="51 passed")
    os.remove("test_left.py")
    if how == "merge":
        run("--llm-mode=missing", outcome="51 passed")
    else:
        assert cli("prune", "--yes").count("variant ") == 50
    cli("check", "--strict")
    run("-W", "error::llmcassette.CassetteWarning", outcome="51 passed")
