"""Cassettes of vcrpy and cassetter: reading, converting, and sharing a process with pytest-recording."""

import gzip
import json
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import cassetter
import pytest
import requests
import vcr
import yaml

from llmcassette import CassetteFormatError, CassetteMiss, CassetteWarning, load
from llmcassette.base import compression as encodings
from llmcassette.files.storage import read_document
from tests.interception.encodings import ENCODINGS, compress
from tests.recorder.test_real_traffic import TRAFFIC
from tests.support import answers
from tests.support.apps import GPT, ask, ask_claude, stream, user
from tests.support.server import Reply

KEY = "zq81" + "Vt5m" * 6
REAL_CASSETTES = TRAFFIC.with_name("vcrpy")
RECORDERS = {
    "vcrpy": lambda path: vcr.use_cassette(str(path), record_mode="all"),
    "vcrpy json": lambda path: vcr.use_cassette(str(path), record_mode="all", serializer="json"),
    "cassetter": lambda path: cassetter.use_cassette(path, record_mode="all", intercept=["httpx", "httpx2"]),
}


def convert(*arguments):
    return subprocess.run(
        [sys.executable, "-m", "llmcassette.cli", "convert", *arguments], capture_output=True, text=True
    )


@pytest.mark.parametrize("tool", RECORDERS)
def test_replays_as_it_is_and_once_converted(tool, server, gpt, claude, http, replay, path):
    def app():
        keyed = gpt.with_options(api_key=KEY)
        binary = b"" if "json" in tool else http.get("/picture").content
        return binary, ask(keyed, "1e3 no é", model="gpt-4o", temperature=1e-7), list(stream(gpt)), ask_claude(claude)

    if "json" not in tool:
        server.script(Reply(gzip.compress(b"\xff\0" * 2000), headers={"content-encoding": "gzip"}))
    with RECORDERS[tool](path):
        live = app()
    server.stop()
    for is_converted in (False, True):
        with replay():
            assert app() == live
        assert [call.text for call in load(path).calls] == [live[1], "".join(live[2]), live[3]]
        with pytest.raises(CassetteMiss, match=f"made by {tool.split()[0]}.*stale"), replay():
            ask(gpt, "changed")
        if not is_converted:
            result = convert(path.parent)
            assert result.returncode == 0, result.stderr
            assert "Converted 1 cassette" in result.stdout and "Aliases found: gpt-4o." in result.stdout
            assert ("secrets removed" in result.stdout) == (tool != "cassetter")
    assert KEY not in path.read_text()
    assert "Found no vcrpy or cassetter cassette" in convert(path.parent).stdout


REQUEST = {"model": GPT, "messages": user("Hello")}
ANSWER = answers.chat(REQUEST, "Old words.")[0]
ASKED = {"method": "post", "uri": "https://api.example/v1/chat/completions", "headers": {}}
HEADERS = {"Content-Type": ["application/json"], "Content-Encoding": ["gzip"]}
LAYOUTS = {
    "gzip": (
        {"body": json.dumps(REQUEST)},
        {"status": {"code": 200}, "body": {"string": gzip.compress(json.dumps(ANSWER).encode())}},
    ),
    "older httpx": ({"body": json.dumps(REQUEST).encode()}, {"status_code": 200, "content": json.dumps(ANSWER)}),
    "parsed_body": ({"parsed_body": REQUEST}, {"status": {"code": 200}, "parsed_body": ANSWER}),
    "aiohttp": ({"body": REQUEST}, {"status": {"code": 200}, "body": {"string": json.dumps(ANSWER)}}),
}


def write_layout(path, layout, times=1):
    asked, answered = LAYOUTS[layout]
    interaction = {"request": ASKED | asked, "response": {"headers": HEADERS, **answered}}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({"interactions": [interaction] * times, "version": 1}))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_with_yaml_aliases(layout, gpt, replay, path):
    write_layout(path, layout, times=2)
    with replay():
        assert [ask(gpt), ask(gpt)] == ["Old words."] * 2


UPLOADS = {
    "file": "!!python/object/new:_io.BytesIO {state: !!python/tuple [!!binary /2Fi, 0, null]}",
    "iterator": "!!python/object/apply:builtins.iter {args: [[!!binary /w==, ab]], state: 0}",
    "older iterator": "!!python/object/apply:builtins.iter [[!!binary /w==, ab]]",
}


def write_upload(path, body):
    write_encoded(path, "identity", b"stored")
    path.write_text(path.read_text().replace("body: null", f"body: {body}").replace("GET", "PUT"))


@pytest.mark.parametrize("body", UPLOADS.values(), ids=UPLOADS)
def test_a_pickled_upload_is_its_bytes(body, http, replay, path):
    write_upload(path, body)
    with replay():
        assert http.put("/", content=b"\xffab").text == "stored"


def test_arguments_that_aiohttp_was_given_are_no_damage(http, replay, path):
    write_upload(path, "{state: [open]}")
    with replay():
        assert http.put("/", json={"state": ["open"]}).text == "stored"
    write_upload(path, "{file: !!binary /2Fi}")
    assert "Converted 1 cassette" in convert(path).stdout


def write_encoded(path, encoding, body):
    response = {"status": {"code": 200}, "headers": {"Content-Encoding": [encoding]}, "body": {"string": body}}
    interaction = {"request": {"method": "GET", "uri": "http://127.0.0.1/", "body": None}, "response": response}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(yaml.safe_dump({"interactions": [interaction], "version": 1}))


PICTURE = b"\x89PNG\r\n\x1a\n" + bytes(range(256))
WORDS = b"plain words " * 40


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_body_that_vcrpy_stored_compressed(encoding, server, http, replay, path):
    server.script(Reply(compress(encoding, WORDS), headers={"content-encoding": encoding}))
    with RECORDERS["vcrpy"](path):
        http.get("/")
    assert b"!!binary" in path.read_bytes()
    with replay():
        assert http.get("/").content == WORDS
    assert convert(path).returncode == 0 and "plain words" in path.read_text()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_body_may_be_stored_decoded_under_its_header(encoding, http, replay, path):
    packed = compress(encoding, WORDS)
    for body in (WORDS, PICTURE, b"3", b""):
        write_encoded(path, encoding, body)
        with replay():
            assert http.get("/").content == body
    write_encoded(path, encoding, packed[:-3])
    with pytest.raises(CassetteFormatError, match=f"{encoding} body is damaged"):
        load(path)


@pytest.mark.parametrize(
    ("encoding", "body"),
    [
        ("gzip", lambda: gzip.compress(b"one") + gzip.compress(b"two")),
        ("zstd", lambda: compress("zstd", b"one") + compress("zstd", b"two")),
        ("br", lambda: compress("br", b"onetwo", quality=4, lgwin=10)),  # valid UTF-8
        ("deflate", lambda: zlib.compress(b"onetwo", wbits=-15)),
        ("deflate, GZIP", lambda: gzip.compress(zlib.compress(b"onetwo"))),
        ("utf-8", lambda: b"onetwo"),
    ],
    ids=range(6),
)
def test_rarer_forms_of_compression(encoding, body, http, replay, path):
    write_encoded(path, encoding, body())
    with replay():
        assert http.get("/").content == b"onetwo"


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_body_may_not_unpack_without_limit(encoding, path, monkeypatch):
    monkeypatch.setattr(encodings, "MAX_BODY_BYTES", 1000)
    write_encoded(path, encoding, compress(encoding, bytes(2**22)))
    with pytest.raises(CassetteFormatError, match="larger than"):
        load(path)


@pytest.mark.parametrize(("encoding", "package"), [("br", "brotli"), ("zstd", "backports.zstd")])
def test_a_missing_decoder_is_named(encoding, package, http, replay, path, monkeypatch):
    for module in ("brotli", "backports.zstd", "compression.zstd"):
        monkeypatch.setitem(sys.modules, module, None)
    write_encoded(path, encoding, b"\x28\xb5\x2f\xfd\x20\x02\x11\0\0ok")
    with pytest.raises(CassetteFormatError, match=f'pip install "{package}') as caught:
        load(path)
    assert "delete" not in str(caught.value)
    write_encoded(path, encoding, WORDS)
    with replay():
        assert http.get("/").content == WORDS


def test_a_python_tag_is_data_and_never_run(path, tmp_path):
    write_layout(path, "gzip")
    tagged = f"headers: {{x: !!python/object/apply:os.mkdir ['{tmp_path}/ran'], y: [!!python/unicode 'z']}}"
    path.write_text(path.read_text().replace("headers: {}", tagged))
    assert load(path).calls[0].text == "Old words."
    assert not (tmp_path / "ran").exists()


def test_a_damaged_one_is_left_as_it_is_and_the_rest_convert(path):
    write_layout(path, "gzip")
    broken = path.with_name("broken.yaml")
    broken.write_text(text := path.read_text().replace("uri:", "url:"))
    path.with_name("settings.yaml").write_text("not: a cassette\n")
    with pytest.raises(CassetteFormatError, match=r"line 2: interaction 1 .* 'uri' is missing"):
        load(broken)
    assert "Would convert 1 cassette" in convert("--dry-run", path).stdout
    assert read_document(path).imported_from == "vcrpy"
    result = convert(path.parent)
    assert (result.returncode, broken.read_text(), read_document(path).imported_from) == (2, text, "")


def test_recording_into_one_keeps_it_for_other_tests(gpt, record, path):
    write_layout(path, "gzip")
    with pytest.warns(CassetteWarning, match="now in llmcassette's format"), record():
        ask(gpt)
    assert [call.text for call in load(path).calls] == ["Old words.", "Answer 1."]


def test_a_suite_moves_one_test_at_a_time(project, server):
    source = """
        import pytest
        from app import ask

        class TestShop:
            @pytest.mark.vcr
            @pytest.mark.parametrize("text", ["a/b"])
            def test_moves(self, text):
                assert ask(text)

        @pytest.mark.vcr()
        def test_stays():
            assert ask("stays")

        @pytest.mark.llm_cassette("new.yaml")
        def test_new():
            assert ask("new")
    """
    project.makepyfile(**{"tests/test_a": source})
    project.run_tests("-p", "recording", "--record-mode=once", "--llm-mode=record").assert_outcomes(passed=3)
    project.makepyfile(**{"tests/test_a": source.replace("mark.vcr\n", "mark.llm_cassette\n")})
    project.run_tests("-p", "recording").assert_outcomes(passed=3)
    assert len(server.requests) == 3
    project.run_tests("-p", "recording", "--llm-mode=record").assert_outcomes(passed=3)
    moved = read_document(project.path / "tests/cassettes/test_a/TestShop.test_moves[a-b].yaml")
    assert (moved.tests, len(server.requests)) == (["tests/test_a.py::TestShop::test_moves[a/b]"], 5)


@pytest.mark.skipif(not REAL_CASSETTES.exists(), reason="set LLMCASSETTE_TRAFFIC to a file of real traffic")
def test_real_cassettes_convert(tmp_path):
    files = [Path(shutil.copyfile(file, tmp_path / file.name)) for file in REAL_CASSETTES.iterdir()]
    before = [load(file).calls for file in files]
    assert f"Converted {len(files)} cassettes" in convert(tmp_path).stdout
    assert [load(file).calls for file in files] == before


def test_a_file_with_no_version_line_opens(server, http, path, replay):
    with vcr.use_cassette(str(path)):
        requests.get(server.url + "/v1/chat/completions", json={"model": "m", "messages": []})
    path.write_text(path.read_text().replace("version: 1\n", ""))
    with replay():
        assert "Answer 1." in http.request("GET", "/v1/chat/completions", json={"model": "m", "messages": []}).text


@pytest.mark.parametrize("is_vcr_suite", [False, True])
def test_check_names_a_command_that_removes_an_old_files_secret(is_vcr_suite, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(f"[tool.llmcassette]\nvcr = {str(is_vcr_suite).lower()}\n")
    headers = {"authorization": ["Bearer n8Kd2Lq7Zx4Vb9Rt6Wy3Hs5P"]}
    request = {"method": "GET", "uri": "http://127.0.0.1/me", "headers": headers, "body": None}
    response = {"status": {"code": 200, "message": "OK"}, "headers": {}, "body": {"string": "kite"}}
    (tmp_path / "old.json").write_text(json.dumps({"interactions": [{"request": request, "response": response}]}))
    said = cli("check", "old.json", code=1)
    assert "`llmcassette convert old.json` removes it" in said
    assert ("migrate" in said) == is_vcr_suite
    cli("convert", "old.json")
    assert "no findings" in cli("check", "old.json")
