"""`llmcassette run` and `llmcassette serve`."""

import os
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

import llmcassette
from llmcassette.children.variables import BaseUrls
from tests.children.programs import CHAT, address_in, connect, curl, node, output, post, question, read_until

CLI = [sys.executable, "-m", "llmcassette.cli"]
FILE = Path("cassettes/checkout.yaml")
PIPES = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}

pytestmark = pytest.mark.usefixtures("project")


def cli(*arguments, **options):
    return subprocess.run([*CLI, *arguments], timeout=60, **PIPES, **options)


def test_run_records_and_replays_and_prune_keeps_the_recording(server, project):
    recorded = cli("run", "checkout.yaml", "--", *node(server.url), env=os.environ | {"LLMCASSETTE_MODE": "record"})
    assert (recorded.stdout, recorded.stderr) == ("Answer 1.\n", f"llmcassette: {FILE}: 1 recorded\n")
    server.stop()
    before = FILE.read_text()
    assert "<command>::run" in before
    project.makepyfile(test_other="def test_other(): pass")
    (orphan := FILE.with_name("orphan.yaml")).write_text(before.replace("<command>::run", "test_gone.py::test_gone"))
    assert cli("prune", "--yes").returncode == 0
    assert (FILE.read_text(), orphan.exists()) == (before, False)
    replayed = cli("run", f"../{FILE}", "--", *node(server.url), cwd=project.mkdir("elsewhere"))
    assert (replayed.stdout, replayed.returncode) == ("Answer 1.\n", 0)


def test_run_exits_1_after_a_miss_and_says_how_to_record(server):
    result = cli("run", "--mode", "replay", "checkout.yaml", "--", *curl(server.url))
    assert (result.returncode, result.stderr.count("CassetteMiss"), server.requests) == (1, 1, [])
    assert "LLMCASSETTE_MODE=missing llmcassette run checkout.yaml -- curl" in result.stderr


def test_a_guard_under_run_says_where_its_option_goes(server):
    result = cli("run", "--mode", "record", "checkout.yaml", "--", *curl(server.url, model="gpt-4o"))
    assert (result.returncode, server.requests) == (1, [])
    assert "allow_aliases" in result.stderr and "[tool.llmcassette]" in result.stderr


def test_what_a_failed_command_recorded_goes_to_a_new_file(server):
    result = cli("run", "checkout.yaml", "--mode=record", "--", "sh", "-c", '"$@"; exit 7', "-", *curl(server.url))
    assert (result.returncode, FILE.exists()) == (7, False)
    assert "Answer 1." in Path(f"{FILE}.new").read_text() and f"{FILE}.new" in result.stderr


def test_run_takes_neither_the_command_nor_a_folder_for_the_cassette():
    forgotten = cli("run", "--mode=record", "--", "env", "touch", "ran")
    assert (forgotten.returncode, Path("ran").exists()) == (2, False)
    assert "llmcassette run CASSETTE -- env" in forgotten.stderr
    assert "is a folder" in cli("run", "cassettes/", "--", "true").stderr


def test_run_passes_on_a_signal_that_comes_while_the_command_starts():
    code = """
import os, signal, subprocess
from llmcassette.cli import main

class Popen(subprocess.Popen):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        os.kill(os.getpid(), signal.SIGTERM)

subprocess.Popen = Popen
main()
"""
    done = subprocess.run([sys.executable, "-c", code, "run", "a", "--", "sleep", "5"], timeout=60, **PIPES)
    assert done.returncode == 128 + signal.SIGTERM


def test_run_passes_on_signals():
    script = "trap 'echo interrupted' INT; echo ready; while :; do sleep 0.02; done"
    with subprocess.Popen([*CLI, "run", "a", "--", "sh", "-c", script], start_new_session=True, **PIPES) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.readline() == "interrupted\n"
        process.terminate()
        process.communicate()
    assert process.returncode == 128 + signal.SIGTERM


@pytest.mark.skipif(not hasattr(signal, "sigtimedwait"), reason="needs sigtimedwait")
def test_run_passes_on_the_terminal_and_ctrl_c_arrives_once():
    script = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print(os.isatty(0), os.isatty(1), "ready", flush=True)
signal.sigwait([signal.SIGINT])
print("second:", signal.sigtimedwait([signal.SIGINT], 0.2))
"""
    ours, theirs = os.openpty()
    command = [*CLI, "run", "a", "--", sys.executable, "-c", script]
    with (
        subprocess.Popen(command, preexec_fn=lambda: os.login_tty(theirs)) as process,
        open(ours, "r+b", 0) as terminal,
    ):
        os.close(theirs)
        assert terminal.readline() == b"True True ready\r\n"
        terminal.write(b"\x03")
        assert terminal.readline().endswith(b"second: None\r\n")
        assert process.wait() == 0


@contextmanager
def serving(*arguments, stop=signal.SIGTERM):
    with subprocess.Popen([*CLI, "serve", "checkout.yaml", "--port", "0", *arguments], **PIPES) as process:
        try:
            lines = iter(lambda: shlex.split(process.stdout.readline(), comments=True), [])
            process.env = dict(assignment.split("=", 1) for _, assignment in lines)
            yield process
        finally:
            process.send_signal(stop)
            process.rest = process.communicate(timeout=60)[1]


def test_serve_records_as_a_base_url_and_as_a_proxy_and_reports_a_miss_at_once(secure, monkeypatch):
    with serving("--mode", "record", "--upstream", f"{secure.url}/v1", stop=signal.SIGINT) as process:
        assert process.env["OPENAI_BASE_URL"] == process.env["HTTPS_PROXY"] + "/v1"
        authority = Path(process.env["NODE_EXTRA_CA_CERTS"]).read_text()
        assert "Answer 1." in output(curl(process.env["HTTPS_PROXY"], "base"))
        assert "Answer 2." in output(curl(secure.url, "proxy"), env=os.environ | process.env)
    assert (process.returncode, [seen.path for seen in secure.requests]) == (0, [CHAT] * 2)
    assert len(llmcassette.load(FILE).calls) == 2 and "<command>::run" in FILE.read_text()
    assert not os.path.exists(process.env["SSL_CERT_FILE"])
    secure.stop()
    port = address_in(process.env)[1]
    monkeypatch.setenv(
        "OPENAI_BASE_URL", f"http://localhost:{port}/old/v1"
    )  # as in a shell that still has the variables
    with serving("--repeat", "--port", str(port)) as process:
        assert process.env["OPENAI_BASE_URL"] == f"http://127.0.0.1:{port}/openai_base_url/v1"
        assert "Answer 2." in output(curl(process.env["HTTPS_PROXY"], "proxy"))
        assert "Answer 2." in output(node(secure.url, "proxy"), env=os.environ | process.env)
        assert process.env["OPENAI_API_KEY"] and Path(process.env["NODE_EXTRA_CA_CERTS"]).read_text() != authority
        output(curl(process.env["HTTPS_PROXY"], "new"))
        assert "CassetteMiss: This request has no recording" in process.stderr.readline()
    assert process.returncode == 1


def test_a_request_that_names_no_provider_is_not_sent_to_a_guess(record):
    with record(mute="api.openai.com") as cassette, connect(cassette.env) as child:
        child.sendall(post(CHAT, question()))
        assert b"--upstream" in read_until(child, b"}")


def test_serve_beyond_loopback_only_replays(server, record, path):
    with record():
        output(curl(server.url))
    path.rename(FILE.parent.mkdir() or FILE)
    with serving("--host", "0.0.0.0") as process:
        env = os.environ | process.env
        assert "Answer 1." in output(curl(server.url), env=env)
        assert "only replays" in output(["curl", "-s", f"{server.url}/admin"], env=env)
        with connect(env) as tunnel:
            tunnel.sendall(b"CONNECT 127.0.0.1:%d HTTP/1.1\r\nHost: x\r\n\r\n" % server.port)
            read_until(tunnel, b"\r\n\r\n")
            tunnel.sendall(b"\r\nGET /admin HTTP/1.1\r\n\r\n")
            with pytest.raises(ConnectionResetError):
                tunnel.recv(1)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("serve a --host 0.0.0.0 --mode record", "only replays"),
        ("serve a --upstream localhost", "--upstream takes a URL"),
        ("serve a --upstream http://localhost:8787/v1", "this server's own"),
        ("run a -- no-such-program", "no-such-program: No such file"),
    ],
)
def test_a_mistake_is_one_line_and_exit_2(arguments, cause):
    result = cli(*arguments.split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cause in result.stderr


@pytest.mark.parametrize(
    ("upstream", "expected"),
    [
        ("https://a.invalid", "https://a.invalid/v1/messages?beta=true"),
        ("https://a.invalid/v1/", "https://a.invalid/v1/messages?beta=true"),
        ("https://a.invalid/v1beta/openai", "https://a.invalid/v1beta/openai/messages?beta=true"),
        ("", "https://api.anthropic.com/v1/messages?beta=true"),
    ],
)
def test_upstream_may_hold_the_version_or_not(upstream, expected):
    assert BaseUrls({}, upstream).real_url("/v1/messages?beta=true", {"anthropic-version": "1"})[0] == expected


def test_a_command_that_gets_the_stored_answer_again_keeps_it_beside_another(server, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    server.say(*["Same"] * 3)
    run = ["run", "--mode", "record", "checkout.yaml", "--"]
    assert cli(*run, *curl(server.url, "a")).returncode == 0
    waits = ["sh", "-c", shlex.join(curl(server.url, "b")) + "; echo; read line"]
    with subprocess.Popen([*CLI, *run, *waits], stdin=subprocess.PIPE, **PIPES) as slower:
        slower.stdout.readline()
        assert cli(*run, *curl(server.url, "a")).returncode == 0
        slower.communicate("\n", timeout=60)
    assert [call.messages[0]["content"] for call in llmcassette.load(FILE).calls] == ["a", "b"]
