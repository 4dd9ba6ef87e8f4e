"""Every system writes the same cassette. `recorded/` has what Linux wrote, so Windows and macOS are held to that."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.server import Reply

RECORDED = Path(__file__).with_name("recorded")
SUITE = r"""
import base64, os, tempfile, pytest, app
from pathlib import Path
from llmcassette import llm_cassette

@pytest.mark.parametrize("text", ["con", "Con", "a\\b/c:d?", "café → 雪", "two\nlines\r\n"])
@llm_cassette()
def test_names(text):
    assert app.ask(text) == "Schön → 雪\r\nso"

class TestFiles:
    @llm_cassette("files.yaml", mask=["tmp_path"])
    def test_temp_path(self):
        file = Path(tempfile.gettempdir(), "pytest-of-me", f"pytest-{os.getpid()}", "test_temp_path0", "notes", "a.txt")
        app.ask(f"Read {file}, or {str(file)!r}")

    @llm_cassette("files.yaml")
    def test_payload(self):
        app.ask("data:text/plain;base64," + base64.b64encode(b"a line\n" * 500).decode())
"""
# What no two runs share: the time, the server's port, and the temp folder with the key that it went into.
OF_THIS_RUN = rb'(?s)"recorded": "[^"]+", "elapsed": [\d.]+|(?<=127\.0\.0\.1:)\d+|content: "?Read .*?"key": "\w+"'


@pytest.fixture
def suite(project, server):
    message = {"role": "assistant", "content": "Schön → 雪\r\nso"}
    answer = {"model": "gpt-4o-2024-08-06", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
    server.respond = lambda seen: Reply(answer)
    project.makepyfile(**{"tests/Shop/test_a": SUITE})
    return project


def files_in(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_first_recording_has_the_same_names_and_bytes(suite):
    suite.run_tests("--llm-mode=record").assert_outcomes(passed=7)
    ours, theirs = files_in(suite.path / "cassettes"), files_in(RECORDED)
    assert ours.keys() == theirs.keys()
    for name in ours:
        if name.endswith(".gz"):  # only its header, since another zlib may pack it otherwise
            assert ours[name][:10] == theirs[name][:10]
        else:
            assert re.sub(OF_THIS_RUN, b"", ours[name]) == re.sub(OF_THIS_RUN, b"", theirs[name]), name


@pytest.mark.parametrize("newline", [b"\n", b"\r\n"], ids=["LF", "autocrlf"])
def test_it_replays_and_a_re_record_changes_no_byte(suite, server, newline):
    folder = shutil.copytree(RECORDED, suite.path / "cassettes")
    for file in [*folder.rglob("*.yaml"), *suite.path.rglob("*.py"), suite.path / "pyproject.toml"]:
        file.write_bytes(re.sub(rb"\r?\n", newline, file.read_bytes()))
    before = files_in(folder)
    suite.run_tests("--llm-offline").assert_outcomes(passed=7)
    assert not server.requests
    suite.run_tests("--llm-mode=record").assert_outcomes(passed=7)
    assert (len(server.requests), files_in(folder)) == (7, before)
