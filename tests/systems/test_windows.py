"""What only Windows does to files, consoles and children."""

import asyncio
import os
import re
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from llmcassette import CassetteError, CassetteMiss, llm_cassette, load
from llmcassette.files import storage, windows
from tests.children.programs import CHAT, PYTHON, output, post, python, question
from tests.support.apps import ask, ask_async

pytestmark = pytest.mark.skipif(os.name != "nt", reason="needs Windows")

ASKS = "import app, llmcassette\nwith llmcassette.llm_cassette('a'): print(app.ask())"


@pytest.fixture
def cmd(project, monkeypatch):
    """Runs a line as a user of cmd would type it. What it prints has to be cp1252."""
    monkeypatch.delenv("MSYSTEM")
    monkeypatch.setenv("PROMPT", "$P$G")

    def run(line, code=0):
        result = subprocess.run(line, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="cp1252")
        assert result.returncode == code, result.stdout
        return result.stdout

    return run


def test_a_cassette_that_is_held_open_is_an_error_and_nothing_is_lost(gpt, server, record, path):
    with record():
        ask(gpt)
    before = path.read_bytes()
    with path.open(), pytest.raises(CassetteError, match=r"another program has it open(?s:.*)llmcassette accept"):
        with record():
            ask(gpt, "Another")
    assert (path.read_bytes(), sorted(os.listdir(path.parent))) == (before, ["test.yaml", "test.yaml.new"])
    with record(mode="missing"):
        assert ask(gpt, "Another") == "Answer 2."
    assert (len(server.requests), os.listdir(path.parent)) == (2, ["test.yaml"])


def test_a_cassette_that_is_let_go_in_time_is_saved(gpt, record, path, monkeypatch):
    with record():
        ask(gpt)
    with path.open() as held:
        monkeypatch.setattr(windows, "sleep", lambda _: held.close())
        with record():
            ask(gpt, "Another")
        assert held.closed
    assert load(path).calls[0].text == "Answer 2."


@pytest.mark.parametrize("command", ["accept", "reject"])
def test_a_command_names_the_file_that_is_held_open(command, gpt, record, path, cli, monkeypatch):
    monkeypatch.setattr(windows, "sleep", lambda _: None)
    with pytest.raises(KeyError), record():
        ask(gpt)
        raise KeyError
    with storage.pending_path(path).open():
        assert "test.yaml.new: another program has it open" in cli(command, path, code=2)
    assert load(storage.pending_path(path)).calls[0].text == "Answer 1."


@pytest.mark.parametrize("name", ["con", "NUL.yaml", "aux/a", "a:b", "what?", "old./a"])
@pytest.mark.parametrize("mode", ["record", "replay"])
def test_a_name_that_is_no_file_is_refused_before_sending(name, mode, gpt, server, tmp_path):
    with pytest.raises(CassetteError, match="Windows allows no file"), llm_cassette(f"{tmp_path}/x/{name}", mode=mode):
        ask(gpt)
    assert not server.requests


def test_a_long_path_is_saved_or_else_refused_before_sending(gpt, server, tmp_path, monkeypatch):
    if windows.allows_long_paths():
        with llm_cassette(far := tmp_path / ("a" * 120) / ("b" * 120) / "c.yaml", mode="record"):
            ask(gpt)
        assert len(load(far).calls) == 1
    server.requests.clear()
    monkeypatch.setattr(windows, "allows_long_paths", lambda: False)
    just_fits = tmp_path / "c.yaml".rjust(windows.LONGEST_PATH - len(str(tmp_path)) - 1, "c")  # but not with .new
    with pytest.raises(CassetteError, match="LongPathsEnabled"), llm_cassette(just_fits, mode="record"):
        ask(gpt)
    assert not server.requests


def test_a_read_only_cassette_is_refused_before_sending(gpt, server, record, path):
    with record():
        ask(gpt)
    path.chmod(0o444)
    with pytest.raises(CassetteError, match="read-only"), record():
        ask(gpt)
    assert len(server.requests) == 1


def test_the_lock_holds_under_any_spelling_and_ends_with_its_process(tmp_path):
    holds = (
        "import os, sys\nfrom llmcassette.files.storage import locked\n"
        "with locked('.'): print(flush=True); input(); os._exit(0)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", holds], cwd=tmp_path, **pipes) as holder:
        holder.stdout.readline()
        assert storage.is_locked(Path(str(tmp_path).upper()))
        threading.Thread(target=holder.communicate, args=(b"\n",)).start()
        with storage.locked(tmp_path):
            assert holder.wait(60) == 0
    assert not storage.is_locked(tmp_path)


async def test_the_proactor_loop_records_its_own_calls_and_a_childs(async_gpt, server, record, replay):
    assert isinstance(asyncio.get_running_loop(), asyncio.ProactorEventLoop)
    for block in (record, replay):
        with block():
            assert await ask_async(async_gpt) == "Answer 1."
            child = await asyncio.create_subprocess_exec(*python(server.url, "child"), stdout=subprocess.PIPE)
            assert (await child.communicate())[0] == b"Answer 2.\r\n"
    assert len(server.requests) == 2


BY_HAND = """
import asyncio, sys

async def call():
    reader, writer = await asyncio.open_connection("127.0.0.1", int(sys.argv[1]))
    writer.write(sys.stdin.buffer.read())
    await reader.read(1)

asyncio.run(call())
"""


def test_a_childs_proactor_loop_cannot_call_a_model_by_hand(server, replay):
    request = post(CHAT, question()).replace(b"localhost", b"127.0.0.1")
    with pytest.raises(CassetteMiss, match="call a model"), replay():
        subprocess.run([sys.executable, "-c", BY_HAND, str(server.port)], input=request, capture_output=True)
    assert not server.requests


@pytest.mark.parametrize("way", ["subprocess", "os.system", "os.spawnv", "names in another case"])
def test_a_child_is_covered_through_a_batch_file(way, server, record, tmp_path, monkeypatch):
    (tmp_path / "ask.py").write_text(f"import sys; sys.argv[1:] = {python(server.url)[3:]!r}\n{PYTHON}")
    (tmp_path / "ask.cmd").write_text(f'@"{sys.executable}" "%~dp0ask.py"\n')
    monkeypatch.chdir(tmp_path)
    own = {"SystemRoot": os.environ["SYSTEMROOT"], "PythonPath": "elsewhere", "Http_Proxy": "", "Path": ""}
    with record() as cassette:
        if way == "os.system":
            assert os.system("ask.cmd") == 0
        elif way == "os.spawnv":
            assert os.spawnv(os.P_WAIT, os.environ["COMSPEC"], ["cmd", "/c", "ask.cmd"]) == 0
        else:
            assert output([tmp_path / "ask.cmd"], env=None if way == "subprocess" else own) == "Answer 1."
        assert max(map(len, cassette.env.values())) < 8000  # cmd drops a longer variable
    assert len(cassette.calls) == 1


def test_the_workers_of_a_pool_are_covered(project, server):
    project.makepyfile(
        main="""
        import app, llmcassette
        from concurrent.futures import ProcessPoolExecutor

        if __name__ == "__main__":
            for mode in ("record", "replay"):
                with llmcassette.llm_cassette("pool", mode=mode), ProcessPoolExecutor(1) as pool:
                    print(*pool.map(app.ask, "ab"))
        """
    )
    assert (output([sys.executable, "main.py"]).splitlines(), len(server.requests)) == (["Answer 1. Answer 2."] * 2, 2)


def test_the_command_in_a_miss_works_in_cmd_and_so_does_a_cp1252_pipe(cmd, project, server):
    server.say("Schön → 雪")
    project.makepyfile(
        test_a="""
        import app, llmcassette, pytest

        @pytest.mark.parametrize("text", ["it's a & b"])
        @llmcassette.llm_cassette("a")
        def test_a(text):
            app.ask(text + " 雪")
        """
    )
    offered = re.search(r"pytest --llm-mode=missing.*", cmd("python -m pytest", code=1))[0]
    assert "1 recorded" in cmd(f"python -m {offered}")
    assert r"Schön \u2192 \u96ea" in cmd(r"llmcassette show cassettes\*.yaml")
    cmd("llmcassette show cassettes/a.yaml --format html > a.html")
    assert "Schön → 雪" in Path("a.html").read_text("utf-8")


def test_the_command_for_a_script_sets_the_mode_for_that_run_alone(cmd, project):
    project.makepyfile(agent=ASKS)
    offered = re.findall(r"cmd /c .*", cmd("python agent.py", code=1))[-1]
    Path("both.cmd").write_text(f"@{offered}\n@if not defined LLMCASSETTE_MODE echo unset\n")
    assert cmd("both.cmd").split() == ["Answer", "1.", "unset"]


def test_run_finds_a_batch_file_and_leaves_its_arguments_and_exit_code_alone(cmd, project, server):
    project.makepyfile(tool="import app, sys; print(sys.argv[1:], app.ask()); sys.exit(7)")
    Path("my tool.cmd").write_text("@python tool.py %*\n@exit /b %errorlevel%\n")
    said = cmd('llmcassette run a --mode record -- "my tool" *.py $PATH "a&b"', code=7)
    assert "['*.py', '$PATH', 'a&b'] Answer 1." in said
    assert len(load("cassettes/a.yaml.new").calls) == 1


def test_run_gives_the_exit_code_of_a_crash(cmd):
    cmd('llmcassette run a -- python -c "import os; os._exit(-1073741819)"', code=0xC0000005)


# Ctrl-C goes to every process of a console, so this runs in a console of its own.
PRESSES_CTRL_C = """
import ctypes, os, signal, subprocess, sys, time

ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)  # the tests may have been started with it turned off
signal.signal(signal.SIGINT, lambda *_: None)
with open("said", "w") as said:
    command = subprocess.Popen([sys.executable, "-um", *sys.argv[1:]], stdout=said, stderr=said)
while not os.path.exists("press") and command.poll() is None:
    time.sleep(0.05)
ctypes.windll.kernel32.GenerateConsoleCtrlEvent(signal.CTRL_C_EVENT, 0)
sys.exit(command.wait())
"""
WAITS = "import app, time, pathlib\ndef wait():\n    app.ask(); pathlib.Path('press').touch(); time.sleep(600)\n"


def in_a_console(*arguments):
    command = [sys.executable, "-c", PRESSES_CTRL_C, *arguments]
    return subprocess.Popen(command, creationflags=subprocess.CREATE_NO_WINDOW)


@pytest.mark.parametrize("command", ["record", "run a --mode record -- python -c __import__('test_a').wait()"])
def test_ctrl_c_stops_a_command_and_keeps_what_was_paid_for(command, project):
    project.makepyfile(test_a=f"{WAITS}import llmcassette\n@llmcassette.llm_cassette('a')\ndef test_a(): wait()")
    assert in_a_console("llmcassette.cli", *command.split()).wait(120) != 0
    assert os.listdir("cassettes") == ["a.yaml.new"], Path("said").read_text()
    assert load("cassettes/a.yaml.new").calls[0].text == "Answer 1."


def test_serve_prints_what_cmd_can_run_and_ctrl_c_saves(cmd, project, server):
    said = Path("said")
    serve = in_a_console("llmcassette.cli", "serve", "a", "--port=0", "--mode=record", f"--upstream={server.url}")
    try:
        while not (said.exists() and "until Ctrl-C" in said.read_text()):
            with pytest.raises(subprocess.TimeoutExpired):
                serve.wait(0.1)
        project.makepyfile(client="import app; print(app.ask())")
        Path("client.cmd").write_text(f"@echo off\n{said.read_text()}python client.py\n")
        assert cmd("client.cmd") == "Answer 1.\n"
    finally:
        Path("press").touch()
    assert (serve.wait(120), len(load("cassettes/a.yaml").calls)) == (0, 1)
