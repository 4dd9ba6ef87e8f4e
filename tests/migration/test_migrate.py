"""`llmcassette migrate`, on suites that vcrpy really recorded."""

import os
from pathlib import Path

import pytest

from llmcassette import load

KEY = "sk-proj-Hq7Lm2Xv9Kd4Pa6Rt8Yw3Bz5Nc1"

CONFTEST = """
import pytest

def hide_owner(response):
    response["body"]["string"] = response["body"]["string"].replace(b"ann@", b"someone@")
    return response

def hide_customer(request):
    if request.path == "/ping":
        return None
    if request.body and isinstance(request.body, bytes):
        request.body = request.body.replace(b"Ann Lee", b"CUSTOMER")
    return request

@pytest.fixture(scope="session")
def vcr_config():
    return {
        "filter_headers": [("x-team", "DUMMY")],
        "filter_query_parameters": ["visitor"],
        "filter_post_data_parameters": [("email", "hidden")],
        "before_record_request": hide_customer,
        "before_record_response": hide_owner,
        "record_on_exception": False,
    }

def pytest_recording_configure(config, vcr):
    vcr.register_matcher("same_size", lambda one, other: len(one.body or "") == len(other.body or ""))
"""

TESTS = """
import datetime, json, os, random, tempfile, urllib.request, uuid
import app, httpx2, pytest, requests

URL = os.environ["APP_URL"]
pytestmark = pytest.mark.vcr

@pytest.mark.parametrize("case", ["a/b: c?", "é *"])
def test_odd_ids(case):
    assert app.ask(f"Be {os.environ['TONE']} about {case}").startswith("Answer")

def test_model():
    app.ask(model=os.environ["MODEL"])

class TestClass:
    async def test_stream(self):
        body = {"model": "gpt-4o", "messages": [], "stream": True}
        async with httpx2.AsyncClient(verify=False) as client:
            assert "[DONE]" in (await client.post(URL + "/v1/chat/completions", json=body)).text

def test_upload_poll_and_gzip():
    assert requests.post(URL + "/files", files={"file": ("a.bin", bytes(range(256)) * 20)}).json()["size"] > 5000
    assert [requests.get(URL + "/poll").json()["done"] for _ in "ab"] == [False, True]
    assert requests.get(URL + "/zipped").text == "plain text"
    assert urllib.request.urlopen(URL + "/login").read() == b"ok"

def test_reads_a_header():
    assert requests.get(URL + "/zipped").headers["x-ratelimit-left"] == "7"

def test_secrets_and_filters(vcr):
    headers = {"authorization": f"Bearer {os.environ['KEY']}", "x-team": "blue"}
    requests.post(URL + f"/me?visitor={uuid.uuid4()}", json={"email": "a@b.c", "who": "Ann Lee"}, headers=headers)
    assert json.loads(vcr.requests[0].body) == {"email": "hidden", "who": "CUSTOMER"}
    assert vcr.requests[0].headers["X-Team"] == "DUMMY" and len(vcr) == 1 == len(vcr.responses)
    assert (vcr.play_count, vcr.all_played) == ((0, False) if vcr.dirty else (1, True))

def test_volatile():
    fixed = os.environ["FIXED"]
    today, number = datetime.date.today(), random.getrandbits(60)
    folder = f"{tempfile.gettempdir()}/tmp{uuid.uuid4().hex[:8]}"
    app.ask(f"Order {uuid.uuid4()} of {fixed} in {folder}/a.txt on {today}, try {number}.")

@pytest.mark.vcr(match_on=["method", "same_size"])
@pytest.mark.default_cassette("shared.yaml")
def test_shares():
    assert app.ask("shared")

@pytest.mark.vcr("shared.yaml", allow_playback_repeats=True)
def test_borrows():
    assert app.ask("shared") == app.ask("shared")

def test_swallows_a_miss(vcr):
    app.ask()
    if not vcr.dirty:
        with pytest.raises(Exception):
            requests.get(URL + "/telemetry")

@pytest.mark.skipif("SKIP" in os.environ, reason="as asked")
def test_skipped():
    app.ask(os.environ["TONE"])
"""

DIRECT = """
import app, vcr

@vcr.use_cassette("cassettes/direct.yaml")
def test_direct():
    app.ask()
"""
FIXED = "3f2b8c1e-0000-4000-8000-00000000000"


def test_a_whole_suite_moves_with_no_edit_and_no_server(suite, server, monkeypatch):
    suite.makeconftest(CONFTEST)
    suite.makepyfile(test_app=TESTS, test_direct=DIRECT)
    for name, value in {"TONE": "brief", "MODEL": "gpt-4o-2024-05-13", "KEY": KEY, "FIXED": FIXED + "1"}.items():
        monkeypatch.setenv(name, value)
    suite.run_tests("--record-mode=once").assert_outcomes(passed=13)
    server.stop()
    for name, value in {"TONE": "kind", "MODEL": "gpt-4o-2024-08-06", "KEY": "none", "SKIP": "1"}.items():
        monkeypatch.setenv(name, value)
    suite.makeini("[pytest]\npythonpath = .\nasyncio_mode = auto\naddopts = --record-mode=once --strict-markers\n")
    before = suite.files()

    report = suite.migrate()
    summary = report.split("\nStale recordings, by cause")[0]
    assert len(summary.splitlines()) <= 24
    for said in (
        "Moved 11 tests in 10 cassettes",
        "Every test that passed before passes now (12)",
        "3 tests passed on a stale answer",
        "2 tests: messages[0].content: Be [-brief-]{+kind+} about",
        "1 test: model: [-gpt-4o-2024-05-13-]{+gpt-4o-2024-08-06+}",
        "a cookie in 1 file; a key or token that a request carried in 1 file",
        "stay allowed for these recordings: gpt-4o.",
    ):
        assert said in summary
    for said in (
        "test_secrets_and_filters.yaml: a key",
        'uuid in messages[0].content, after "Order "',
        "test_app.py::test_skipped: skipped",
        'test_direct.py:3: llm_cassette("direct.yaml")',
        "record_on_exception: ",
        'the matcher "same_size"',
        "/telemetry",
    ):
        assert said in report
    assert "test_upload_poll_and_gzip.yaml: " not in report, "a cookie is nothing to revoke"

    after = suite.files()
    assert after.keys() - before.keys() == {suite.path / "pyproject.toml", *suite.path.glob("cassettes/*/blobs/*")}
    kept = {path.name for path in before if before[path] == after[path]}
    assert kept >= {"test_app.py", "conftest.py", "test_skipped.yaml", "direct.yaml"}
    assert not any(secret in b"".join(after.values()) for secret in (KEY.encode(), b"Qz81Lm2Xv7"))
    assert "[-brief-]" not in (stale := next(suite.path.glob("cassettes/*/test_odd_ids*")).read_text())
    assert "stale: true" in stale and "Be brief about" in stale and "Be kind about" in stale
    assert "no findings" in suite.command("check")

    suite.use_plugins()
    monkeypatch.delenv("SKIP")
    result = suite.run_tests("--llm-offline")
    result.assert_outcomes(passed=13)
    result.stdout.fnmatch_lines(["*1 cassette still in vcrpy's format*", "*test_skipped.yaml"])
    assert "Moved 1 test in 1 cassette" in suite.migrate()
    assert "Nothing to prune" in suite.command("prune")

    monkeypatch.setenv("TONE", "calm")
    monkeypatch.setenv("FIXED", FIXED + "2")
    suite.run_tests().assert_outcomes(passed=9, failed=4)


SMALL = """
import os, app, pytest

@pytest.mark.vcr
def test_it():
    for prompt in os.environ["PROMPTS"].split():
        app.ask(prompt, model="gpt-4o")
"""


@pytest.fixture
def small(suite, monkeypatch):
    suite.makepyfile(test_app=SMALL)
    monkeypatch.setenv("PROMPTS", "old spare")
    suite.run_tests("--record-mode=once").assert_outcomes(passed=1)
    monkeypatch.setenv("PROMPTS", "new")
    return suite.path / "cassettes/test_app/test_it.yaml"


def asked(path):
    return [(call.messages[0]["content"], call.text) for call in load(path).calls]


def test_a_dry_run_writes_nothing_even_in_a_mode_that_rewrites(suite, small, server):
    before = suite.files()
    report = suite.migrate("--dry-run", "--record-mode=rewrite")
    assert "Would move 1 test" in report
    assert "[-old-]{+new+}" in report
    assert (suite.files(), len(server.requests)) == (before, 2)


def test_the_old_record_modes_and_the_projects_own_file(suite, small, monkeypatch):
    text = '# ours\r\n[tool.llmcassette]  # why\r\nmute = [ "a" ]\r\n\r\n[tool.other]\r\nx = 1\r\n'
    Path("pyproject.toml").write_bytes(text.encode())
    suite.migrate()
    assert Path("pyproject.toml").read_bytes() == text.replace('" ]\r\n', '" ]\r\nvcr = true\r\n').encode()
    assert asked(small) == [("new", "Answer 1."), ("spare", "Answer 2.")]

    monkeypatch.setenv("PROMPTS", "new more")
    suite.run_tests("--record-mode=once").assert_outcomes(failed=1)
    suite.run_tests("--record-mode=new_episodes", "--llm-offline").assert_outcomes(failed=1)
    suite.run_tests("--record-mode=new_episodes").assert_outcomes(passed=1)
    assert asked(small) == [("new", "Answer 1."), ("more", "Answer 3."), ("spare", "Answer 2.")]
    suite.run_tests("--llm-mode=missing").assert_outcomes(passed=1)
    assert asked(small) == [("new", "Answer 4."), ("more", "Answer 3.")]
    small.unlink()
    suite.run_tests("--record-mode=once").stdout.fnmatch_lines(['*"gpt-4o" is an alias*'])


def test_a_test_that_cannot_be_matched_strictly_keeps_its_file_and_one_that_breaks_is_an_error(suite):
    suite.makepyfile(
        test_app="""
        import os, app, pytest

        @pytest.mark.vcr
        def test_order():
            os.makedirs(f"runs/{os.getpid()}")
            app.client.post("/v1/embeddings", json={"model": "m-1", "input": ["a"] * len(os.listdir("runs"))})

        @pytest.mark.vcr
        def test_private(vcr):
            app.ask()
            assert vcr._persister
        """
    )
    suite.run_tests("--record-mode=once").assert_outcomes(passed=2)
    before = suite.files()
    report = suite.migrate(code=1)
    assert "test_order: it passes only with the old file" in report
    assert "test_private: AttributeError: llmcassette's stand-in for a vcrpy cassette has no '_persister'" in report
    assert suite.files().items() > before.items()


def test_calls_pair_as_in_carry_and_the_proof_sees_the_files_in_their_places(suite):
    suite.makepyfile(
        test_app="""
        import os, pathlib, app, pytest

        pytestmark = pytest.mark.vcr
        IS_RECORDED = os.path.exists("cassettes")

        def test_reordered():
            for prompt in sorted(["cats", "dogs", "mice"], reverse=IS_RECORDED)[IS_RECORDED:]:
                app.ask(prompt)

        def test_needs_vcrpys_order():
            assert [app.ask(prompt) for prompt in ["first", "second"][IS_RECORDED:]][0] == "Answer 4."

        def test_reads_its_cassette():
            app.ask()
            path = pathlib.Path("cassettes/test_app/test_reads_its_cassette.yaml")
            assert not IS_RECORDED or "interactions" in path.read_text()
        """
    )
    suite.run_tests("--record-mode=once").assert_outcomes(passed=3)
    report = suite.migrate()
    assert "test_reads_its_cassette: it passes only with the old file" in report
    assert "1 test passed on a stale answer" in report
    folder = suite.path / "cassettes/test_app"
    assert asked(folder / "test_reordered.yaml") == [
        ("cats", "Answer 1."),
        ("dogs", "Answer 2."),
        ("mice", "Answer 3."),
    ]
    assert asked(folder / "test_needs_vcrpys_order.yaml")[0] == ("second", "Answer 4.")
    suite.run_tests().assert_outcomes(passed=3)


def test_pytest_vcr_with_its_own_serializer_and_folder(suite, server):
    """pytest-vcr cannot be installed beside pytest-recording, so the file is made with vcrpy's own call."""
    suite.makeconftest(
        """
        import json, pytest

        class Reversed:
            serialize = staticmethod(lambda data: json.dumps(data, default=bytes.decode)[::-1])
            deserialize = staticmethod(lambda text: json.loads(text[::-1]))

        @pytest.fixture(scope="module")
        def vcr_cassette_dir():
            return "tapes"

        @pytest.fixture(scope="module", autouse=True)
        def serializer(vcr):
            vcr.register_serializer("yaml", Reversed)
        """
    )
    suite.makepyfile(
        test_app="""
        import app, pytest

        def test_record(vcr):
            with vcr.use_cassette("TestIt.test_it", record_mode="all"):
                app.ask()

        class TestIt:
            @pytest.mark.vcr()
            def test_it(self, vcr_cassette):
                assert app.ask() == "Answer 1." and vcr_cassette.all_played
        """
    )
    suite.use_plugins()
    Path("pyproject.toml").write_text('[tool.llmcassette]\nvcr = true\nvcr_plugin = "pytest-vcr"\n')
    suite.run_tests().assert_outcomes(passed=2)
    assert "Moved 1 test" in suite.migrate("-k", "not test_record")
    assert asked(suite.path / "tapes/TestIt.test_it.yaml") == [("Hello", "Answer 1.")]
    assert len(server.requests) == 1


def test_hooks_and_filters_apply_to_what_is_recorded_and_can_ignore_a_request(suite, server):
    suite.makeconftest(CONFTEST)
    suite.makepyfile(
        test_app="""
        import app, pytest

        @pytest.mark.vcr(filter_sensitive_data={"<CITY>": "Oslo"})
        def test_it():
            app.client.get("/ping")
            app.client.post("/me?visitor=1&city=Oslo", json={"email": "a@b.c", "who": "Ann Lee"})
        """
    )
    suite.use_plugins()
    Path("pyproject.toml").write_text("[tool.llmcassette]\nvcr = true\n")
    for flags in (["--record-mode=once"], ["--block-network", "--allowed-hosts=127.0.0.1"]):
        suite.run_tests(*flags).assert_outcomes(passed=1)
    stored = Path("cassettes/test_app/test_it.yaml").read_text()
    assert not [word for word in ("ping", "visitor", "Oslo", "a@b.c", "Ann Lee", "ann@") if word in stored]
    assert [seen.path for seen in server.requests] == ["/ping", "/me?visitor=1&city=Oslo", "/ping"]


def test_a_direct_call_inside_a_marked_test_stays_with_vcrpy(suite, server):
    suite.makepyfile(
        test_app="""
        import os, app, pytest, requests, vcr

        @pytest.mark.vcr
        def test_it():
            app.ask("outer")
            with vcr.use_cassette("inner.yaml"):
                assert app.ask("inner") == "Answer 2."
                assert requests.get(os.environ["APP_URL"] + "/zipped").text == "plain text"
        """
    )
    suite.run_tests("--record-mode=once").assert_outcomes(passed=1)
    server.stop()
    assert "Every test that passed before passes now (1)" in suite.migrate()
    assert asked("cassettes/test_app/test_it.yaml") == [("outer", "Answer 1.")]
    suite.run_tests().assert_outcomes(passed=1)


def test_with_no_key_a_test_that_needs_one_still_counts_as_passing_before(suite, monkeypatch):
    suite.makepyfile(
        test_app="""
        import os, app, pytest

        @pytest.mark.vcr
        def test_private(vcr):
            assert os.environ["OPENAI_API_KEY"] and app.ask() and vcr._persister

        @pytest.mark.vcr
        def test_needs_there_to_be_none():
            assert "GROQ_API_KEY" not in os.environ

        @pytest.mark.vcr
        @pytest.mark.xfail
        def test_known_fault():
            assert not app.ask()
        """
    )
    with monkeypatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", "made-up")
        suite.run_tests("--record-mode=once").assert_outcomes(passed=2, xfailed=1)
    report = suite.migrate(code=1)
    assert "Of the 2 tests that passed before, 2 fail now." in report
    assert "test_known_fault: it is expected to fail" in report


def test_a_miss_names_a_vcrpy_file_of_the_same_name(suite, small):
    os.rename(small.parent, "fixtures")
    suite.makepyfile(test_app=SMALL.replace("mark.vcr", "mark.llm_cassette"))
    suite.run_tests().stdout.fnmatch_lines(["fixtures/test_it.yaml is a vcrpy cassette of the same name*"])
