"""A secret goes in by every entry, in every encoding, and is then looked for in every file and every message."""

import asyncio
import gzip
import io
import json
import re
import subprocess
import sys
import zipfile
from contextlib import suppress
from functools import reduce
from itertools import count, product
from urllib.parse import quote, quote_plus, unquote, urlencode

import pytest
import yaml
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from llmcassette import CassetteError, CassetteMiss, llm_cassette, load
from llmcassette.base import compression, urls
from llmcassette.files.storage import read_document
from llmcassette.redaction.redactor import Redactor
from llmcassette.redaction.scrubber import safe_to_show
from tests.interception.libraries import LIBRARIES, fetch
from tests.sockets.servers import SocketServer
from tests.support import answers
from tests.support.apps import GPT, user
from tests.support.server import Reply

# Each holds a word that no encoding below changes, except that of every letter, which `readable` undoes.
WORD = "Walrus7Qx"
IN_ENVIRONMENT = f'{WORD}+t/5m="Vt é&9Kd2'
SECRETS = {
    "in the environment": IN_ENVIRONMENT,
    "a known shape": "sk-" + f"proj-{WORD}" + "Ab1" * 8,
    "an address": f"{WORD}+shop@example.com",
    "a name with a space": f"Zoë {WORD}",
}
PATTERNS = [r"[\w.+]+@example\.com", r"Zoë \w+"]
ESCAPES = {
    "percent": lambda text: quote(text, safe=""),
    "lower-case percent": lambda text: re.sub("%..", lambda found: found[0].lower(), quote(text, safe="")),
    "every byte": lambda text: "".join(f"%{byte:02X}" for byte in text.encode()),
    "form": quote_plus,
    "json": lambda text: json.dumps(text)[1:-1].replace("/", "\\/"),
    "every letter": lambda text: "".join(f"\\u{ord(letter):04x}" for letter in text),
    "json in a string": lambda text: json.dumps({"note": f"line\n{text}"}),
}
CODINGS = ["", "gzip", "deflate", "br", "zstd", "gzip, br"]
layers = st.lists(st.sampled_from(sorted(ESCAPES)), max_size=2)


def spelled(secret, names):
    return reduce(lambda text, name: ESCAPES[name](text), names, secret)


EVERY_SPELLING = [spelled(secret, names) for secret in SECRETS.values() for names in [(), *product(ESCAPES)]]


def readable(text):
    for _ in range(4):
        text = re.sub(r"\\+u(00[0-7][0-9a-f])", lambda found: chr(int(found[1], 16)), unquote(text))
    return text


def assert_hidden(folder, *messages):
    files = [file.read_bytes() for file in folder.rglob("*") if file.is_file()]
    assert files
    for content in files:
        plain = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
        assert WORD not in readable(plain.decode("latin-1"))
    assert WORD not in readable("\n".join(map(str, messages)))


@pytest.fixture(autouse=True)
def _key_in_environment(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", IN_ENVIRONMENT)


@pytest.fixture
def folders(tmp_path):
    return (tmp_path / str(number) for number in count())


@given(st.sampled_from(sorted(SECRETS.values())), st.lists(st.sampled_from(sorted(ESCAPES)), max_size=3))
def test_a_secret_is_found_under_any_layers_and_the_text_around_it_stays(secret, names):
    redactor = Redactor(map(re.compile, PATTERNS))
    redactor.learn([IN_ENVIRONMENT])
    redacted = redactor.text(spelled(f"see me:{secret}, (end)", names))
    assert WORD not in readable(redacted)
    # The placeholder itself is never escaped.
    assert redacted.replace("__REDACTED_1__", inner("~", names)) == spelled("see me:~, (end)", names)


def inner(text, names):
    """`text` as it is spelled in the middle of something that is escaped."""
    for name in names:
        text = json.dumps(text)[1:-1] if name == "json in a string" else ESCAPES[name](text)
    return text


BODIES = {
    "prompt": lambda text: ("application/json", json.dumps({"model": GPT, "messages": user(text)})),
    "form": lambda text: ("application/x-www-form-urlencoded", urlencode({"note": text})),
    "text": lambda text: ("text/plain", text),
    "upload": lambda text: (
        "multipart/form-data; boundary=b",
        f'--b\r\nContent-Disposition: form-data; name="f"; filename="a"\r\n\r\n{text}\r\n--b--\r\n',
    ),
}


@settings(max_examples=60, suppress_health_check=list(HealthCheck))
@given(
    library=st.sampled_from(sorted(LIBRARIES)),
    secret=st.sampled_from(sorted(SECRETS.values())),
    names=layers,
    body=st.sampled_from(sorted(BODIES)),
    coding=st.sampled_from(CODINGS),
    is_stream=st.booleans(),
)
def test_over_http(server, folders, library, secret, names, body, coding, is_stream):
    folder, text = next(folders), spelled(secret, names)
    in_header = text if text.isascii() and text.isprintable() else quote(text)
    pieces = [{"text": text[at : at + 7]} for at in range(0, len(text), 7)]
    server.respond = lambda seen: Reply(
        answers.sse(*pieces) if is_stream else {"echo": text},
        headers={"x-note": in_header} | ({"content-type": answers.SSE} if is_stream else {}),
    )

    def send(version):
        content_type, content = BODIES[body](f"{version}: {text}")
        headers = {"content-type": content_type, "x-note": in_header} | ({"content-encoding": coding} if coding else {})
        url = f"{server.url}/v1/chat/completions?next={quote(text)}"
        content = compression.encoded(content.encode(), coding)
        return asyncio.run(fetch(LIBRARIES[library], "POST", url, content, headers=headers))

    options = {"redact": PATTERNS, "match_headers": ["x-note"], "keep_headers": ["x-note"]}
    with llm_cassette(folder / "a.yaml", mode="record", **options) as cassette:
        send("one")
    with llm_cassette(folder / "a.yaml", **options):
        status, replayed = send("one")
    with pytest.raises(CassetteMiss) as miss, llm_cassette(folder / "a.yaml", **options):
        send("two")
    assert status == 200
    assert b"__REDACTED_" in replayed
    assert_hidden(folder, miss.value, replayed, cassette.calls)


@pytest.mark.parametrize("target", ["/v1/realtime", "/feed"])
def test_over_a_websocket(target, path, record, replay, monkeypatch):
    monkeypatch.setattr(urls, "is_loopback", lambda host: False)

    def echo(socket):
        for message in socket:
            socket.send(message)

    def talk(version):
        frames = [
            json.dumps({version: EVERY_SPELLING}),
            " , ".join(EVERY_SPELLING),
            " , ".join(EVERY_SPELLING).encode(),
        ]
        with connect(f"{server.url}{target}?{urlencode({'n': SECRETS.values()}, doseq=True)}") as socket:
            return [(socket.send(frame), socket.recv()) for frame in frames]

    server = SocketServer(echo)
    try:
        with record(redact=PATTERNS):
            talk("one")
    finally:
        server.stop()
    with replay(redact=PATTERNS):
        replayed = talk("one")
    with pytest.raises(CassetteMiss) as miss, replay(redact=PATTERNS), suppress(ConnectionClosed):
        talk("two")
    assert_hidden(path.parent, miss.value, replayed)


CHILD = """
import sys, urllib.request
headers = {"content-type": "application/json", "content-encoding": "br"}
urllib.request.urlopen(urllib.request.Request(sys.argv[1], sys.stdin.buffer.read(), headers)).read()
"""


def test_from_a_child(server, path, record, replay):
    def run(version):
        content = compression.encoded(BODIES["prompt"](" , ".join([version, *EVERY_SPELLING]))[1].encode(), "br")
        command = [sys.executable, "-c", CHILD, f"{server.url}/v1/chat/completions"]
        return subprocess.run(command, input=content, capture_output=True).stderr

    with record(redact=PATTERNS, subprocesses=True):
        run("one")
    with pytest.raises(CassetteMiss) as miss, replay(redact=PATTERNS, subprocesses=True):
        said = run("two")
    assert load(path).calls[0].messages[0]["content"].startswith("one , __REDACTED_")
    assert_hidden(path.parent, miss.value, said)


@pytest.mark.parametrize("coding", ["", "br", "zstd"])
def test_from_a_vcrpy_cassette_through_the_commands(coding, cli, home):
    (home / "pyproject.toml").write_text(f"[tool.llmcassette]\nredact = {json.dumps(PATTERNS)}\n")
    content = BODIES["prompt"](" , ".join(EVERY_SPELLING))[1].encode()
    request = {
        "method": "POST",
        "uri": f"https://api.openai.com/v1/chat/completions?{urlencode({'n': SECRETS.values()}, doseq=True)}",
        "headers": {"Content-Type": ["application/json"], "Content-Encoding": [coding]},
        "body": compression.encoded(content, coding),
    }
    response = {"status": {"code": 200}, "headers": {}, "body": {"string": json.dumps(EVERY_SPELLING)}}
    (file := home / "cassettes/a.yaml").parent.mkdir()
    file.write_text(yaml.safe_dump({"interactions": [{"request": request, "response": response}], "version": 1}))
    said = [cli("show", file), cli("check", code=1), cli("convert", file), cli("check"), cli("show", file)]
    assert_hidden(file.parent, *said)


UPGRADED = f"""
import json, os, urllib.request
from llmcassette import llm_cassette
from llmcassette.base.compression import encoded

@llm_cassette
def test_it():
    body = json.dumps({{"model": "{GPT}", "messages": [{{"role": "user", "content": os.environ["TEXT"]}}]}})
    url = os.environ["APP_URL"] + "/v1/chat/completions"
    request = urllib.request.Request(url, encoded(body.encode(), "br"), {{"content-encoding": "br"}})
    assert json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"] == "Fine.", os.environ["TEXT"]
"""


def test_through_an_upgrade(project, server, cli, monkeypatch):
    def respond(seen):
        seen.content = compression.decoded(seen.content, "br")
        return Reply(answers.build(seen, "Fine." if seen.json["model"] == GPT else text)[0])

    monkeypatch.setenv("TEXT", text := " , ".join(EVERY_SPELLING))
    server.respond = respond
    project.makepyprojecttoml(f"[tool.llmcassette]\nredact = {json.dumps(PATTERNS)}\n")
    project.makepyfile(test_app=UPGRADED)
    project.run_tests("--llm-mode=record").assert_outcomes(passed=1)
    report = cli("upgrade", f"{GPT}=gpt-4.1-2025-04-14", "--format", "json", code=1)
    assert "AssertionError: __REDACTED_" in report
    assert_hidden(project.path / "cassettes", report)


def test_in_any_text_that_a_report_shows(monkeypatch):
    monkeypatch.setenv("SEARCH_API_KEY", key := f"f3Kq9ZxT{WORD}7vLm2RbW")
    monkeypatch.setenv("SEARCH_REGION", "north-europe-2024")
    shown = safe_to_show(f"{quote(IN_ENVIRONMENT)} and {key} in north-europe-2024")
    assert shown == "__REDACTED_1__ and __REDACTED_2__ in north-europe-2024"


@pytest.mark.parametrize("names", [["json in a string", "form"], ["form", "form"], ["json", "json", "json"]], ids=str)
def test_a_named_credential_is_found_under_escapes(names):
    text = spelled(json.dumps({"api_key": f"f3Kq9ZxT{WORD}7vLm2RbW"}), names)
    assert Redactor().text(text) == text.replace(f"f3Kq9ZxT{WORD}7vLm2RbW", "__REDACTED_1__")


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_in_a_text_file_that_is_not_utf_8(encoding):
    redacted = Redactor(map(re.compile, PATTERNS)).value(f"Dear Zoë {WORD}!".encode(encoding))
    assert redacted.decode(encoding) == "Dear __REDACTED_1__!"


def test_in_a_binary_message():
    assert Redactor().value(b"\0\x12" + SECRETS["a known shape"].encode() + b"\0") == b"\0\x12__REDACTED_1__\0"


@pytest.mark.parametrize("where", ["field", "form", "query"])
def test_a_plain_password_in_json_inside_a_string(where, http, record, replay, path):
    def log_in(password):
        login = {"login": json.dumps({"user": "ann", "more": json.dumps({"password": password})})}
        return http.post("/login", **{{"field": "json", "form": "data", "query": "params"}[where]: login})

    with record():
        log_in("walrus")
    assert "walrus" not in path.read_text()
    with replay():
        assert log_in("other").is_success


def test_a_tools_arguments_stay_json(server, gpt, record, path):
    server.say(answers.Tool("mail", {"text": "To:\nann@example.com"}))
    with record(redact=PATTERNS):
        gpt.chat.completions.create(model=GPT, messages=user("Hi"))
    assert load(path).calls[0].tool_calls[0].arguments == {"text": "To:\n__REDACTED_1__"}


def zipped(content):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("notes.txt", content)
    return packed.getvalue()


def unzipped(content):
    return zipfile.ZipFile(io.BytesIO(content)).read("notes.txt")


@pytest.mark.parametrize(("pack", "unpack"), [(gzip.compress, gzip.decompress), (zipped, unzipped)])
def test_in_an_archive(pack, unpack, server, http, record, replay):
    secret, plain = pack(f"{SECRETS['a name with a space']}, {IN_ENVIRONMENT}".encode()), pack(b"nothing")
    server.script(Reply(secret), Reply(plain), Reply(secret[:30]))
    for block in (record, replay):
        with block(redact=PATTERNS):
            got = [http.post(f"/{number}", files={"file": secret}).content for number in range(3)]
    assert [unpack(got[0]), *got[1:]] == [b"__REDACTED_1__, __REDACTED_2__", plain, secret[:30]]


@pytest.mark.parametrize(
    ("coding", "content"),
    [
        ("lz4", b"\x04\x22\x4d\x18\xff"),
        ("gzip", b"\x1f\x8b\x08\0cut"),
        ("br", compression.encoded(b"text", "br") + b"more"),
    ],
)
def test_a_request_that_cannot_be_read_is_neither_sent_nor_stored(coding, content, server, http, record, path):
    with pytest.raises(CassetteError, match=f"cannot be searched for secrets.*{coding}"), record():
        http.post("/upload", content=content, headers={"content-encoding": coding})
    assert not server.requests
    assert not path.exists()


@pytest.mark.parametrize("library", LIBRARIES)
def test_every_library_stores_the_same_header(library, server, record, path):
    value = "café" if library == "aiohttp" else "café".encode()
    with record(match_headers=["x-shop"]):
        asyncio.run(fetch(LIBRARIES[library], "GET", server.url, headers={"x-shop": value}))
    [recording] = read_document(path).recordings.values()
    assert recording.exchanges[0].request.headers["x-shop"] == "café"


@pytest.mark.parametrize("who", ["client", "server"])
@pytest.mark.parametrize(
    "frame",
    [
        {"type": "auth", "token": "KEY"},
        {"type": "input_audio_buffer.append", "audio": "KEY"},
    ],
    ids=["token", "audio"],
)
def test_the_odd_places_of_a_models_websocket(who, frame, record, path, monkeypatch):
    key = "shopadmin2024backoffice77key" if "token" in frame else "n8Kd2Lq7Zx4Vb9Rt6Wy3Hs5P"
    if "audio" in frame:
        monkeypatch.setenv("OPENAI_API_KEY", key)
    text = json.dumps(frame).replace("KEY", key)
    server = SocketServer(lambda socket: (socket.recv(), socket.send(text if who == "server" else "{}")))
    try:
        with record(), connect(f"{server.url}/v1/realtime?model=gpt-realtime-2025-08-28") as socket:
            socket.send(text if who == "client" else "{}")
            socket.recv()
    finally:
        server.stop()
    assert key not in path.read_text()
    assert "__REDACTED_" in path.read_text()
