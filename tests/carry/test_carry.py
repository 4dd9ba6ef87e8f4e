"""`llmcassette carry`, on requests that changed. Each run of it starts pytest, so a module holds many cases."""

import re
import signal
import subprocess
import sys
import time

import pytest

from llmcassette import load, providers
from llmcassette.matching.canonical import is_edited
from tests.carry.conftest import reason_for

KEY = "sk-proj-Hq7Lm2Xv9Kd4Pa6Rt8Yw3Bz5Nc1"


def said(calls):
    return [(call.messages[-1]["content"], call.text) for call in map(providers.read_call, calls)]


BUMP = """
    def tools():
        more = {"strict": True} if IS_NEW else {}
        return [{"type": "function", "function": {"name": name, **more}} for name in "ab"]

    @pytest.mark.parametrize("city", ["Oslo", "Rome"])
    def test_tools(city):
        assert ask(city, tools=tools()).startswith("Answer")

    def test_edit():
        ask("Be kind today." if IS_NEW else "Be brief today.")
        assert "today" in current_cassette().calls[0].messages[-1]["content"]
        ask("The same as ever.")

    def test_untouched():
        ask("Hello")
"""


def test_a_bump_is_carried_marked_reported_and_undone(bumped, project, cli, git_in_project, monkeypatch):
    bumped(BUMP)
    git_in_project()
    before = bumped.files()
    assert "llmcassette carry" in project.run_tests().stdout.str()

    dry = cli("carry", "--dry-run", "test_app.py")
    assert "Would carry 3 of 3 tests" in dry and bumped.files() == before
    report = cli("carry", "--", "-k", "test_")
    assert "2 tests: `tools[*].function.strict` was added: {+true+}" in report
    assert "1 test: messages[1].content: Be [-brief-]{+kind+} today." in report
    assert re.search(r"3 calls.*\nRenewing them would cost about \$0\.000\d+ \(45 tokens\)", report)
    changed = {path.name for path, content in bumped.files().items() if before[path] != content}
    assert len(changed) == 3 and "test_untouched.yaml" not in changed
    edited, same = bumped.calls("test_edit")
    assert (edited.stale, same.stale, is_edited(edited)) == (True, False, False)
    assert "brief" in repr(edited.answered)
    project.run_tests("--llm-offline").assert_outcomes(passed=4)
    assert "Stale answers in 3" in cli("diff", code=1)
    cli("check")
    cli("check", "--strict", code=1)

    monkeypatch.delenv("NEW")
    monkeypatch.setenv("APP_URL", "http://127.0.0.1:1")  # the port is no part of the key, and leaves no trace
    assert "No longer stale: 3 calls" in cli("carry")
    assert bumped.files() == before


@pytest.fixture
def git_in_project(project, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(project.path / "none"))

    def commit():
        for arguments in (["init"], ["add", "cassettes"], ["commit", "-m", "recorded"]):
            identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
            subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)

    return commit


PAIRING = """
    from concurrent.futures import ThreadPoolExecutor
    MORE = {"top_p": 0.5} if IS_NEW else {}

    def test_order():
        for city in sorted(["Oslo", "Rome", "Lima"], reverse=IS_NEW):
            ask(f"{'Describe' if IS_NEW else 'Tell me about'} the city of {city}, please")

    def test_dropped():
        for text in ["first question", "second question", "third question"][IS_NEW:]:
            ask(text, **MORE)

    def test_samples():
        assert len({ask("Roll a die", **MORE) for _ in range(3)}) == 3

    def test_two_models():
        for model in sorted(["gpt-4o-2024-08-06", "gpt-4o-2024-05-13"], reverse=IS_NEW):
            ask("Who are you?", model=model, **MORE)

    def test_threads():
        with ThreadPoolExecutor(4 if IS_NEW else 1) as pool:
            list(pool.map(lambda number: ask(f"Part {number}", **MORE), range(8)))

    def test_first_guess_is_wrong():
        # The first new prompt is nearest to the second old one, which the second new one is nearer to still.
        for text in ["a b c d e f", "a b c x y z w"] if not IS_NEW else ["a b c x y", "a b c x y z w v"]:
            ask(text)

    @llm_cassette(repeat=True)
    def test_repeat():
        for _ in range(3 if IS_NEW else 1):
            ask("Again", **MORE)

    @llm_cassette(on_unused="fail")
    def test_no_unused():
        for text in ["first question", "second question"][IS_NEW:]:
            ask(text, **MORE)

    def test_stream():
        assert "[DONE]" in post("Stream it", stream=True, **MORE).text

    def test_remembers():
        ask(f"Ticket {current_cassette().remember('id', uuid.uuid4) if IS_NEW else 7}")
"""


def test_calls_pair_as_in_diff(bumped, project, cli):
    bumped(PAIRING)
    before = {path.stem: [call.text for call in load(path).calls] for path in project.path.glob("cassettes/*/*")}
    report = cli("carry")
    assert "Carried 10 of 10" in report and "Kept: 1 call" in report and "Dropped: 1 call" in report
    after = {name: said(bumped.calls(name)) for name in before}
    assert after.pop("test_no_unused") == [("second question", before["test_no_unused"][1])]
    assert all([answer for _, answer in after[name]] == before[name] for name in after)
    assert [text.split()[-2] for text, _ in after["test_order"]] == ["Lima,", "Oslo,", "Rome,"]
    assert [text for text, _ in after["test_threads"]] == [f"Part {number}" for number in range(8)]
    assert [text for text, _ in after["test_first_guess_is_wrong"]] == ["a b c x y", "a b c x y z w v"]
    assert [one.stale for one in bumped.calls("test_dropped")] == [False, True, True]
    project.run_tests("--llm-offline").assert_outcomes(passed=10)


REFUSED = """
    import datetime

    def test_model():
        ask("Hello", model="gpt-4o-2024-05-13" if IS_NEW else "gpt-4o-2024-08-06")

    def test_operation():
        post("Hello", path="/v1/messages" if IS_NEW else "/v1/chat/completions", max_tokens=5)

    def test_stream():
        post("Hello", stream=not IS_NEW)

    def test_path():
        app.client.get("/users/2" if IS_NEW else "/users/1")

    def rpc(method, **params):
        app.client.post("/mcp", json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})

    def test_rpc_method():
        rpc("prompts/list" if IS_NEW else "tools/list")

    def test_rpc_tool():
        rpc("tools/call", name="delete" if IS_NEW else "read")

    def test_action():
        app.client.get("/", params={"Action": "Stop" if IS_NEW else "Start"})

    def test_header():
        app.client.post("/", json={"Key": "a"}, headers={"x-amz-target": "DeleteItem" if IS_NEW else "GetItem"})

    def test_unknown_api():
        app.client.post("/v9/divine", json={"model": "seer-2" if IS_NEW else "seer-1", "omen": "Crows"})

    def test_added_last():
        for text in ["Hello", "Something else"][: 1 + IS_NEW]:
            ask(text, seed=int(IS_NEW))

    def test_added_first():
        for text in ["Something else", "Hello"][not IS_NEW :]:
            ask(text, seed=int(IS_NEW))

    def test_clock():
        ask(f"It is {datetime.datetime.now().isoformat() if IS_NEW else 'noon'}")

    @llm_cassette(allow_aliases=not IS_NEW)
    def test_alias():
        ask(f"Hello {IS_NEW}", model="gpt-4o")

    def test_varies():
        ask(f"Ticket {uuid.uuid4() if IS_NEW else 7}")

    def test_assertion():
        assert ask(f"Hello {IS_NEW}") and not IS_NEW, "not good enough"

    def test_reads_its_file():
        ask(f"Hello {IS_NEW}")
        assert not IS_NEW or "stale" not in current_cassette().path.read_text(), "it is marked"

    def test_never_recorded():
        IS_NEW and ask("Brand new")

    @llm_cassette(redact=[r"card-\\d+"])
    def test_added_secret():
        ask("Hello")
        IS_NEW and ask("Charge card-4711")

    def test_broken_anyway():
        assert not IS_NEW
"""


def test_what_cannot_be_carried_says_why_and_changes_no_file(bumped, cli):
    bumped(REFUSED)
    before = bumped.files()
    report = cli("carry", code=1)
    assert bumped.files() == before
    assert "Carried 0 of 18 tests" in report
    for test, reason in {
        "test_model": "another model: [-gpt-4o-2024-08-06-]{+gpt-4o-2024-05-13+}",
        "test_operation": "another operation",
        "test_stream": "[-a stream-]{+no stream+}",
        "test_path": "another operation",
        "test_rpc_method": "another operation",
        "test_rpc_tool": "another operation",
        "test_action": "another operation",
        "test_header": "another operation",
        "test_unknown_api": "another model: [-seer-1-]{+seer-2+}",
        "test_added_last": "no recorded call to pair with",
        "test_added_first": 'ending in "Something else"',
        "test_clock": "never match again. It was not sent. messages[1].content: ",
        "test_alias": "is an alias",
        "test_varies": "something else on each run",
        "test_assertion": "not good enough",
        "test_reads_its_file": "it is marked",
        "test_never_recorded": "no recording",
        "test_added_secret": 'ending in "Charge __REDACTED_1__"',
    }.items():
        assert reason in reason_for(test, report)
    assert report.partition("Failing, but not on a miss\n")[2].startswith("  test_app.py::test_broken_anyway\n\n")


SECRETS = f"""
    @llm_cassette(redact=[r"card-\\d+"])
    def test_new_secrets():
        ask("Use {KEY} and card-4711" if IS_NEW else "Use it")

    def test_credential_of_a_later_call():
        ask("Use Zq81Lm2Xv7Kd93Pa4Rt6Yw5B" if IS_NEW else "Use it")
        app.client.get("/me", headers={{"authorization": "Bearer Zq81Lm2Xv7Kd93Pa4Rt6Yw5B"}})

    def test_dummy():
        token = os.environ.get("SHOP", "dummy") if IS_NEW else "Hq7Lm2Xv9Kd4Pa6Rt8Yw3Bz5Nc1"
        app.client.post("/search", json={{"token": token, "limit": int(IS_NEW)}})
"""


def test_no_secret_reaches_a_file_or_the_report_and_no_dummy_takes_its_place(bumped, project, cli):
    bumped(SECRETS)
    report = cli("carry")
    assert "Not to a model: 1 of them" in report
    everything = report + "".join(path.read_text() for path in project.path.glob("cassettes/*/*"))
    assert not [secret for secret in (KEY, "4711", "Zq81Lm2Xv7") if secret in everything]
    assert bumped.calls("test_dummy")[0].request.body["token"].startswith("__REDACTED_")
    cli("check")


SHAPES = """
    import subprocess, sys, json
    pytestmark = []
    MORE = {"top_p": 0.5} if IS_NEW else {}

    @pytest.fixture(scope="module")
    def greeting():
        with llm_cassette("fixture.yaml"):
            return ask("Greet", **MORE)

    @llm_cassette("shared.yaml")
    def test_one(greeting):
        ask(greeting, **MORE)

    @llm_cassette("shared.yaml")
    def test_other(greeting):
        ask("Other", **MORE)

    def test_blocks_in_turn():
        for text in ("first", "second"):
            with llm_cassette("turns.yaml"):
                ask(text, **MORE)

    @llm_cassette
    def test_child():
        code = f"import app; print(app.ask('Child {IS_NEW}'))"
        assert "Answer" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
"""


def test_fixtures_shared_files_blocks_and_children_under_xdist(bumped, project, cli):
    bumped(SHAPES)
    assert "Carried 4 of 4" in cli("carry", "-p", "xdist", "-n", "2")
    project.run_tests("--llm-offline").assert_outcomes(passed=4)


def test_a_recording_that_another_test_borrows_stays(bumped, project, cli):
    source = """
        pytestmark = pytest.mark.llm_cassette("shared.yaml")

        def test_lender():
            ask(f"Hello {IS_NEW}")

        def test_borrower():
            IS_NEW and ask("Hello False")
    """
    bumped(source)
    before = bumped.files()
    assert "would break test_app.py::test_borrower" in reason_for("test_lender", cli("carry", code=1))
    assert bumped.files() == before


def test_a_suite_that_does_not_load_is_an_error(project):
    project.makepyfile(test_app="import no_such_framework")
    done = subprocess.run([sys.executable, "-m", "llmcassette.cli", "carry"], capture_output=True, text=True)
    assert done.returncode == 2 and "test_app.py: ModuleNotFoundError" in done.stderr


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGKILL")
def test_a_kill_during_the_proof_changes_nothing(bumped, project, tmp_path):
    source = f"""
        import pathlib, time

        def test_it():
            ask(f"Hello {{IS_NEW}}")
            if IS_NEW and "stale" in current_cassette().path.read_text():
                pathlib.Path({str(tmp_path / "proving")!r}).touch()
                while not pathlib.Path({str(tmp_path / "killed")!r}).exists():
                    time.sleep(0.01)
    """
    bumped(source)
    before = bumped.files()
    with subprocess.Popen([sys.executable, "-m", "llmcassette.cli", "carry"], stderr=subprocess.PIPE) as command:
        while not (tmp_path / "proving").exists():
            assert command.poll() is None
            time.sleep(0.01)
        command.send_signal(signal.SIGKILL)
        (tmp_path / "killed").touch()
        command.stderr.read()  # it ends when pytest has
    assert bumped.files() == before
