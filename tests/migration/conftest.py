import gzip
import subprocess
import sys
from functools import partial

import pytest

from tests.support.server import Reply


def respond(polls, seen):
    if seen.path == "/poll":
        return Reply({"done": next(polls)})
    if seen.path == "/zipped":
        return Reply(gzip.compress(b"plain text"), headers={"content-encoding": "gzip", "x-ratelimit-left": "7"})
    if seen.path == "/login":
        return Reply(b"ok", headers={"set-cookie": "sid=Qz81Lm2Xv7Kd93Pa4Rt6Yw5B"})
    return None if seen.path.startswith("/v1") else Reply({"owner": "ann@example.com", "size": len(seen.content)})


@pytest.fixture
def suite(project, server, monkeypatch):
    """A project with no `pyproject.toml` whose tests run under pytest-recording. `suite.migrate` runs the command."""
    (project.path / "pyproject.toml").unlink()
    project.makeini("[pytest]\npythonpath = .\nasyncio_mode = auto\n")
    monkeypatch.delenv("PYTEST_PLUGINS")
    server.respond = partial(respond, iter([False, True] * 9))

    def use_plugins(*names):
        plugins = ("no:unraisableexception", "llmcassette", "asyncio", *names)
        monkeypatch.setenv("PYTEST_ADDOPTS", " ".join(f"-p {name}" for name in plugins))

    def command(*arguments, code=0):
        done = subprocess.run([sys.executable, "-m", "llmcassette.cli", *arguments], capture_output=True, text=True)
        print(done.stdout)
        project.stderr = done.stderr
        assert done.returncode == code, done.stderr
        return done.stdout

    def files():
        found = (path for path in project.path.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
        return {path: path.read_bytes() for path in found if path.name not in ("stdout", "stderr")}

    use_plugins("recording")
    project.use_plugins, project.command, project.files = use_plugins, command, files
    project.migrate = partial(command, "migrate")
    return project
