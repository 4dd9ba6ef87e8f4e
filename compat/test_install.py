"""The package as a user gets it, from the built wheel and from the git URL, in an empty project.

`make compat-install` makes the two environments. Nothing in them can import from this repository.
"""

import os
import subprocess
from pathlib import Path

import pytest

from compat.cloud_answers import SECRET

ROOT = Path(__file__).parents[1]

# It uses no SDK, which would bring packages that could hide a dependency that we forgot to declare.
APP = """\
import json, os, urllib.request


def ask(text, model="gpt-4o-2024-08-06"):
    request = urllib.request.Request(
        os.environ["APP_URL"],
        json.dumps({"model": model, "messages": [{"role": "user", "content": text}]}).encode(),
        {"content-type": "application/json", "authorization": f"Bearer {os.environ.get('OPENAI_API_KEY')}"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
        return json.load(response)["choices"][0]["message"]["content"]
"""
TEST = """\
from app import ask
from llmcassette import llm_cassette


@llm_cassette("summary.yaml")
def test_summary():
    assert "refund" in ask("Summarize in one short sentence: my wheel came bent.")
"""
# Both ignore the proxy variables, so only the packaged preloads bring their calls to the cassette.
CHILDREN = {
    "python": ["-c", "import app; print(app.ask('Hi'))"],
    "node": [
        "-e",
        "const body = JSON.stringify({model: 'gpt-4o-2024-08-06', messages: [{role: 'user', content: 'Hi'}]});"
        "fetch(process.env.APP_URL, {method: 'POST', body, headers: {'content-type': 'application/json'}})"
        ".then(response => response.text()).then(console.log)",
    ],
}


def environment(source):
    return ROOT / f"compat/.venv-{source}"


@pytest.fixture
def run(source, tmp_path, server):
    """Runs a command in an empty project, with only that environment and the stand-in server's address."""
    (tmp_path / "pyproject.toml").write_text('[project]\nname = "app"\n')
    (tmp_path / "app.py").write_text(APP)
    assert (environment(source) / "bin/llmcassette").exists(), "run `make compat-install`"
    bare = {
        "PATH": f"{environment(source) / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(tmp_path),
        "APP_URL": f"{server.url}/v1/chat/completions",
        "AWS_EC2_METADATA_DISABLED": "true",
    }

    def run(*command, code=0, **variables):
        done = subprocess.run(command, cwd=tmp_path, env=bare | variables, capture_output=True, text=True, timeout=120)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    ("source", "listing"), [("wheel", ["ls-files"]), ("git", ["ls-tree", "-r", "--name-only", "@"])]
)
def test_every_file_of_the_package_is_installed(source, listing, run):
    home = Path(run("python", "-c", "import llmcassette; print(llmcassette.__path__[0])").strip())
    assert home.is_relative_to(environment(source))
    tracked = run("git", "-C", ROOT, *listing, "llmcassette", HOME=os.environ["HOME"]).splitlines()
    assert "llmcassette/providers/pins.toml" in tracked
    # Python runs a .pth file only from the top of site-packages.
    places = {name: Path(name).name if name.endswith(".pth") else name for name in tracked if (ROOT / name).exists()}
    assert [name for name, place in places.items() if not (home.parent / place).exists()] == []


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_record_replay_and_review(run, server, tmp_path):
    test = tmp_path / "test_summary.py"
    test.write_text(TEST)
    run("git", "init", "-q")
    run("llmcassette", "init")
    assert len(list(tmp_path.glob(".github/workflows/llmcassette*.yml"))) == 3

    server.say("They want a refund.")
    assert "1 recorded" in run("pytest", LLMCASSETTE_MODE="record", OPENAI_API_KEY=SECRET)
    server.stop()
    assert SECRET not in (tmp_path / "cassettes/summary.yaml").read_text()
    assert "1 replayed" in run("pytest", "--llm-offline")

    test.write_text(TEST.replace("short", "full"))
    assert "[-short-]{+full+}" in run("pytest", code=1)
    test.write_text(TEST.replace('bent."', 'bent.", "gpt-4o"'))
    refused = run("pytest", "--llm-mode=record", code=1, OPENAI_API_KEY=SECRET)
    assert "UnpinnedModel" in refused and "gpt-4o-2024-" in refused, "the pin table names a snapshot"

    run("llmcassette", "check")
    assert "They want a refund." in run("llmcassette", "show", "cassettes/summary.yaml", "--format", "html")


@pytest.mark.parametrize("source", ["wheel"])
def test_children_record_and_replay(run, server):
    def child(program, mode):
        return run("llmcassette", "run", f"{program}.yaml", "--mode", mode, "--", program, *CHILDREN[program])

    for program in CHILDREN:
        server.say(f"Hello, {program}.")
        child(program, "record")
    server.stop()
    for program in CHILDREN:
        assert f"Hello, {program}." in child(program, "replay")
