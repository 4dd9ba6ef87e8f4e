"""Every way to start a child, and what the child finds in its environment."""

import asyncio
import os
import pickle
import shlex
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from os import system

import pytest

import llmcassette
from llmcassette import CassetteError, llm_cassette
from llmcassette.base.api_keys import PLACEHOLDER
from tests.children.programs import curl, node, output, python, question
from tests.support.apps import ask

BARE = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}  # Windows needs the latter


def with_asyncio(command):
    async def start():
        process = await asyncio.create_subprocess_exec(*command, stdout=subprocess.PIPE, env=BARE)
        return (await process.communicate())[0].decode()

    with ThreadPoolExecutor() as thread:
        return thread.submit(asyncio.run, start()).result()


def under_python(command):
    return output([sys.executable, "-c", f"import subprocess; subprocess.run({command!r}, env={BARE!r})"])


def under_node(function):
    script = "const [, file, ...rest] = process.argv; require('child_process').%s(file, rest, %s)"
    return lambda command: output(["node", "-e", script % (function, {"stdio": "inherit", "env": BARE}), *command])


WAYS = {
    "inherited env": output,
    "own env": lambda command: output(command, env=BARE),
    "env of bytes": lambda command: output(command, env={os.fsencode(name): os.fsencode(BARE[name]) for name in BARE}),
    "shell": lambda command: output(shlex.join(command), shell=True),
    "preexec_fn": lambda command: output(command, preexec_fn=os.setsid),
    "asyncio in a thread": with_asyncio,
    "grandchild of Python": under_python,
    "grandchild of Node": under_node("spawn"),
    "grandchild of Node, sync": under_node("execFileSync"),
}


@pytest.mark.parametrize("start", WAYS.values(), ids=WAYS)
def test_what_was_recorded_in_process_replays_in_a_child(start, server, gpt, record, replay):
    with record():
        ask(gpt)
    server.stop()
    with replay() as cassette:
        assert "Answer 1." in start(curl(server.url))
        assert [call.text for call in cassette.calls] == ["Answer 1."]


def test_what_a_child_recorded_replays_in_process_and_holds_no_key(server, gpt, record, replay, path):
    key = "made-up-secret-0123456789"
    server.say(f"Your key is {key}.")
    with record():
        output(curl(server.url, "Hello", "--oauth2-bearer", key))
    server.stop()
    assert server.requests[0].headers["authorization"] == f"Bearer {key}"
    assert key not in path.read_text()
    with replay():
        assert ask(gpt).startswith("Your key is ")


def test_os_system_is_covered_under_any_name_and_gives_its_usual_status(server, record, capfd):
    with record() as cassette:
        assert os.system(shlex.join(curl(server.url)) + "; exit 3") == 3 << 8
        assert system(shlex.join(curl(server.url)) + "; kill -9 $$") == 9
    assert len(cassette.calls) == 2
    assert pickle.loads(pickle.dumps(os.system)) is os.system
    assert "Answer 2." in capfd.readouterr().out


POOL = """
import multiprocessing, os, sys
from app import ask

def proxy(_):
    return os.environ.get("HTTPS_PROXY")

if __name__ == "__main__":
    from llmcassette import llm_cassette

    for method in ("fork", "spawn", "forkserver"):
        context = multiprocessing.get_context(method)
        for mode in ("record", "replay"):
            with llm_cassette(method, mode=mode) as cassette:
                ask("The parent leaves a connection in the client's pool.")
                with context.Pool(1) as pool:
                    print(method, *pool.map(ask, ["a", "b"]), len(cassette.calls))
    with context.Pool(1) as pool:
        print(pool.map(proxy, [0]), flush=True)
    with llm_cassette("exit", mode="record") as cassette:
        if os.fork() == 0:
            ask("This fork leaves through the block.")
            sys.exit()
        print(os.wait()[1], len(cassette.calls))
"""


def test_a_pool_under_each_start_method_and_a_bare_fork_are_covered(project, server):
    project.makepyfile(main=POOL)
    lines = output([sys.executable, "main.py"]).splitlines()
    assert lines == [
        *["fork Answer 2. Answer 3. 3"] * 2,
        *["spawn Answer 5. Answer 6. 3"] * 2,
        *["forkserver Answer 8. Answer 9. 3"] * 2,
        "[None]",
        "0 1",
    ]
    assert len(server.requests) == 10
    assert len(llmcassette.load("cassettes/exit.yaml").calls) == 1


def test_a_child_needs_no_llmcassette_and_keeps_its_own_start_up(server, record, tmp_path):
    venv.create(tmp_path / "empty", symlinks=os.name != "nt")
    (tmp_path / "sitecustomize.py").write_text("print('theirs')")
    (tmp_path / "theirs.cjs").write_text("console.log('theirs')")
    env = BARE | {"PYTHONPATH": str(tmp_path), "NODE_OPTIONS": f"--require {tmp_path / 'theirs.cjs'}"}
    with record() as cassette:
        command = [tmp_path / "empty" / os.path.relpath(sys.executable, sys.prefix), *python(server.url)[1:]]
        assert output(command, env=env, cwd=tmp_path) == "theirs\nAnswer 1."
        assert output(node(server.url), env=env) == "theirs\nAnswer 2."
    assert len(cassette.calls) == 2


def test_a_child_gets_placeholder_keys_only_during_replay(record, replay):
    show = ["sh", "-c", 'echo "$OPENAI_API_KEY,$ANTHROPIC_API_KEY,$AWS_ACCESS_KEY_ID,$MINE"']
    with replay(placeholder_env="MINE"):
        assert output(show, env=BARE | {"ANTHROPIC_API_KEY": "own"}).split(",") == [
            PLACEHOLDER,
            "own",
            *[PLACEHOLDER] * 2,
        ]
    with record(placeholder_env="MINE"):
        assert output(show, env=BARE) == ",,,"


def test_python_and_node_see_no_base_url_that_the_user_did_not_set(replay):
    with replay():
        assert output(["node", "-p", "process.env.OPENAI_BASE_URL"]) == "undefined"
        script = "import os; print(os.getenv('OPENAI_BASE_URL'), flush=True); os.system('echo $OPENAI_BASE_URL')"
        own, inherited = output([sys.executable, "-c", script]).splitlines()
    assert (own, inherited[:17]) == ("None", "http://127.0.0.1:")


def test_the_other_ways_of_os_and_those_of_uvloop_are_covered(server, record):
    import uvloop

    async def start():
        await (await asyncio.create_subprocess_exec(*curl(server.url), env=BARE)).wait()
        await (await asyncio.create_subprocess_shell(shlex.join(curl(server.url)))).wait()

    with record() as cassette:
        os.waitpid(os.posix_spawnp("curl", curl(server.url), BARE), 0)
        os.spawnvpe(os.P_WAIT, "curl", curl(server.url), BARE)
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            runner.run(start())
    assert len(cassette.calls) == 4


def test_env_covers_a_child_that_is_started_in_some_other_way(server, record, path):
    with record(subprocesses=False) as cassette:
        output(curl(server.url), env=BARE | cassette.env)
    assert len(cassette.calls) == 1
    with pytest.raises(CassetteError, match="block has ended"):
        _ = cassette.env
    with pytest.raises(CassetteError, match=r"from load\(\)"):
        _ = llmcassette.load(path).env


def test_a_child_belongs_to_the_nearest_block_with_the_option(server, record, tmp_path):
    with record() as outer, llm_cassette(tmp_path / "inner.yaml", mode="record") as inner:
        output(curl(server.url))
    assert (len(outer.calls), len(inner.calls)) == (1, 0)


async def test_blocks_that_are_open_side_by_side_keep_their_children_apart(server, tmp_path):
    both_open = asyncio.Barrier(2)

    async def job(text):
        async with llm_cassette(tmp_path / f"{text}.yaml", mode="record", subprocesses=True) as cassette:
            await both_open.wait()
            await asyncio.to_thread(output, curl(server.url, text))
            with pytest.raises(CassetteError, match="side by side"):
                await asyncio.get_running_loop().run_in_executor(None, output, ["true"])
            await both_open.wait()
        return [call.request.body["messages"][0]["content"] for call in cassette.calls]

    assert await asyncio.gather(job("a"), job("b")) == [["a"], ["b"]]


def test_with_false_a_child_is_left_alone(server, path):
    with llm_cassette(path, subprocesses=False) as cassette:
        assert "Answer 1." in output(curl(server.url))
        assert output(["env"], env=BARE) == f"PATH={BARE['PATH']}"
    assert cassette.calls == []


LIFETIME = """
import os, pathlib, platform, subprocess, sys, tempfile, threading
from llmcassette import llm_cassette

with llm_cassette("a"):
    platform.processor()
    print(threading.active_count(), "trustme" in sys.modules, os.listdir(tempfile.gettempdir()))
before, ports = dict(os.environ), set()
for _ in range(3):
    with llm_cassette("a") as cassette:
        subprocess.run("true")
        ports.add(cassette.env["HTTPS_PROXY"])
        folder = pathlib.Path(cassette.env["SSL_CERT_FILE"]).parent
print(threading.active_count(), len(ports), os.environ == before, oct(folder.stat().st_mode & 0o777))
print(any(b"PRIVATE KEY" in file.read_bytes() for file in folder.iterdir()))
"""


def test_one_server_starts_with_the_first_child_and_leaves_nothing_behind(project):
    temp = project.mkdir("temp")
    lines = output([sys.executable, "-c", LIFETIME], env=os.environ | {"TMPDIR": str(temp)}).splitlines()
    assert (lines, list(temp.iterdir())) == (["1 False []", "2 1 True 0o700", "False"], [])


def test_the_ports_are_few_however_many_base_urls_the_tests_set(server, record, monkeypatch):
    monkeypatch.setattr("llmcassette.children.server._MOST_SPARE_PORTS", 2)
    ports = set()
    for number in range(70):
        monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/{number}")
        with record() as cassette:
            ports.add(cassette.env["HTTPS_PROXY"])
    with record():
        output(["sh", "-c", 'curl -s --json "$0" "$OPENAI_BASE_URL/chat/completions"', question()])
    assert len(ports) < 70 and server.requests[0].path == "/69/chat/completions"
