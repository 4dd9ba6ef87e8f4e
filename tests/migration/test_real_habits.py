"""What public suites were found to do. Each run of the command is slow, so one suite has many of these habits."""

import base64
import gzip
import json
import shutil

import pytest

from llmcassette.files.foreign import EXPIRED, kinds_in, originals_in
from llmcassette.files.foreign import KEY as A_KEY

KEY = "sk-proj-Hq7Lm2Xv9Kd4Pa6Rt8Yw3Bz5Nc1"

# As LangChain's, but with marks that a hook adds.
ZIPPING = """
import gzip, pathlib, pytest, vcr.request, yaml

class Zipped:
    @staticmethod
    def load_cassette(path, serializer):
        if not pathlib.Path(path).exists():
            raise vcr.persisters.filesystem.CassetteNotFoundError
        asked, answered = yaml.safe_load(gzip.open(path))
        return list(map(vcr.request.Request._from_dict, asked)), answered

    @staticmethod
    def save_cassette(path, data, serializer):
        text = yaml.safe_dump([[one._to_dict() for one in data["requests"]], data["responses"]])
        pathlib.Path(path).write_bytes(gzip.compress(text.encode()))

def hide(request):
    for name in [*request.headers, "authorization"]:
        request.headers[name] = "**REDACTED**"
    request.uri = "**REDACTED**"
    return request

def hide_response(response):
    response["headers"] = dict.fromkeys([*response["headers"], "x-api-key"], "**REDACTED**")
    return response

@pytest.fixture
def vcr_config():
    hooks = {"before_record_request": hide, "before_record_response": hide_response}
    suffix = lambda path: path.removesuffix(".yaml.gz") + ".yaml.gz"
    return hooks | {"path_transformer": suffix, "cassette_library_dir": "cassettes"}

def pytest_recording_configure(vcr):
    vcr.register_persister(Zipped)

def pytest_collection_modifyitems(items):
    for item in items:
        item.add_marker("vcr")
"""


def test_zipped_files_hidden_urls_and_marks_from_a_hook(suite, server):
    suite.makeconftest(ZIPPING)
    suite.makepyfile(test_app="import app\ndef test_it(): assert app.ask().startswith('Answer')")
    folder = suite.mkdir("cassettes")
    suite.run_tests("--record-mode=once").assert_outcomes(passed=1)
    assert b"uri: '**REDACTED**'" in gzip.decompress((folder / "test_it.yaml.gz").read_bytes())

    report = suite.migrate()
    assert "test_it.yaml.gz -> test_it.yaml" in report
    assert "Mask" not in report and "stale" not in report
    assert [path.name for path in folder.iterdir()] == ["test_it.yaml"]
    suite.run_tests("--record-mode=once").assert_outcomes(passed=1)
    assert len(server.requests) == 1 and "127.0.0.1" not in (folder / "test_it.yaml").read_text()


TESTS = """
import os, uuid, app, pytest

pytestmark = pytest.mark.vcr

def test_path():
    app.ask(f"Read {os.getcwd()}/data/a.txt")

def test_any_order(request):
    job = request.config.pluginmanager.get_plugin("llmcassette-job")
    is_proof = bool(job) and job.phase.name == "prove"
    for animal in sorted(["cats", "dogs"], reverse=is_proof):
        app.ask(f"Tell {uuid.uuid4()} of {animal}")

def test_again(vcr):
    app.ask()
    if not vcr.dirty:
        vcr.rewind()
        assert vcr.play_count == 0 and app.ask()
        vcr.allow_playback_repeats = True
        assert app.ask()

@pytest.mark.default_cassette("ours")
def test_only_this_module_names_it():
    app.ask()

@pytest.mark.default_cassette("theirs")
def test_another_module_names_it():
    app.ask()

def test_no_body():
    app.client.post("/api/chat", json=None if "KEY" in os.environ else {"model": "m-1", "messages": []})

def test_removed():
    app.client.get("/me", headers={"authorization": "Bearer " + os.environ["KEY"]})
"""


def test_a_part_of_a_suite_moves_and_still_passes_in_another_folder(suite, monkeypatch, tmp_path):
    suite.makepyfile(test_app=TESTS, test_other="NAME = 'theirs'")
    monkeypatch.setenv("KEY", KEY)
    suite.run_tests("--record-mode=once").assert_outcomes(passed=7)
    monkeypatch.delenv("KEY")
    suite.makepyfile(test_app=TESTS.partition("def test_removed")[0])

    report = suite.migrate("test_app.py")
    assert "Moved 5 tests" in report and "1 test: the old request's body is missing" in report
    assert "test_another_module_names_it: its file may be shared" in report
    assert "Secrets remain in 1 file" in report and "test_removed.yaml: a key" in report
    assert [line.split()[1] for line in report.splitlines() if "test_any_order: " in line] == ["uuid"]

    shutil.copytree(suite.path, tmp_path / "elsewhere")
    monkeypatch.chdir(tmp_path / "elsewhere")
    suite.run_tests().assert_outcomes(passed=6)


def test_tests_of_one_name_share_a_file_if_their_modules_share_a_folder(suite):
    suite.makeconftest("import pytest\n@pytest.fixture\ndef vcr_cassette_dir(): return 'cassettes'")
    test = "import app, pytest\n@pytest.mark.vcr\n{}\ndef test_it(): app.ask('{}')"
    suite.makepyfile(test_a=test.format("", "a"), test_b=test.format("@pytest.mark.skip", "b"))
    suite.run_tests("--record-mode=once").assert_outcomes(passed=1, skipped=1)
    report = suite.migrate()
    assert "No cassette can be moved" in report and "test_a.py::test_it: it shares a file with a test that" in report
    assert "`llmcassette migrate` moves" not in suite.stderr


def test_a_suite_that_does_not_load_says_why(suite):
    suite.makepyfile(test_app="import no_such_package")
    suite.migrate(code=2)
    assert "No module named 'no_such_package'" in suite.stderr


def token(expiry):
    parts = ({"alg": "RS256"}, {"exp": expiry}, KEY)
    return ".".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") for part in parts)


@pytest.mark.parametrize(
    ("value", "kinds"), [(token(10**9), {EXPIRED}), (token(10**11), {A_KEY}), ("Extra-Header-Value", set())]
)
def test_only_what_still_works_is_to_be_revoked(value, kinds):
    request = {"method": "GET", "uri": "https://example.com/", "headers": {"x-api-key": [value]}}
    assert kinds_in(originals_in({"interactions": [{"request": request, "response": {"status": 200}}]})) == kinds
