import os
import ssl
import subprocess
import sys
from functools import partial

import pytest
import typer  # noqa: F401 - pytester would forget these if a test imported them first
import yaml  # noqa: F401
from hypothesis import HealthCheck, settings

from llmcassette.base.project import project_root
from llmcassette.redaction.secrets import PROVIDER_KEY_VARIABLES
from tests.support import on_windows
from tests.support.runs import in_a_new_run
from tests.support.server import Server

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=150,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# Loading certificates for each client would be most of the suite's time, and loopback needs none.
NO_TLS = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


if os.name == "nt":
    on_windows.make_up_for_missing_programs()
    pytest_collection_modifyitems = on_windows.skip_what_cannot_run


@pytest.fixture(autouse=True)
def _no_keys_or_mode(monkeypatch):
    for name in ("LLMCASSETTE_MODE", *PROVIDER_KEY_VARIABLES):
        if name in os.environ:
            monkeypatch.delenv(name)


def _serving():
    started = Server()
    yield started
    started.stop()


server = pytest.fixture(_serving, name="server")
proxy = pytest.fixture(_serving, name="proxy")  # it answers a forwarded request itself, and turns down every tunnel


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cassettes" / "test.yaml"


@pytest.fixture
def record(path):
    return partial(in_a_new_run, path, mode="record")


@pytest.fixture
def replay(path):
    return partial(in_a_new_run, path)


@pytest.fixture
def http(server):
    import httpx2

    with httpx2.Client(base_url=server.url, verify=NO_TLS) as client:
        yield client


@pytest.fixture
def gpt(server):
    import openai

    with openai.OpenAI(
        base_url=f"{server.url}/v1", api_key="test", http_client=openai.DefaultHttpxClient(verify=NO_TLS)
    ) as client:
        yield client


@pytest.fixture
async def async_gpt(server):
    import openai

    http_client = openai.DefaultAsyncHttpxClient(verify=NO_TLS)
    async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="test", http_client=http_client) as client:
        yield client


@pytest.fixture
def claude(server):
    import anthropic
    import httpx2

    with anthropic.Anthropic(base_url=server.url, api_key="test", http_client=httpx2.Client(verify=NO_TLS)) as client:
        yield client


@pytest.fixture
def _kept_modules():
    kept = {}
    yield kept
    sys.modules.update(kept)


@pytest.fixture
def pytester(_kept_modules, pytester):
    """It forgets the modules that a test imported. Ours must stay, since the patches that use their classes do."""
    yield pytester
    _kept_modules.update({name: one for name, one in sys.modules.items() if name.startswith("llmcassette.")})


@pytest.fixture
def project(pytester, server, monkeypatch):
    """A user's project, run in a new process. `app.ask` calls the server; `project.run_tests` runs pytest."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTEST_PLUGINS", "llmcassette.pytest_plugin")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p no:unraisableexception")  # it spends a tenth of a short run collecting
    monkeypatch.setenv("APP_URL", server.url)
    monkeypatch.setenv("COLUMNS", "200")
    pytester.makepyprojecttoml("[tool.pytest.ini_options]\npythonpath = ['.']\n")
    pytester.makepyfile(
        app="""
        import os, ssl, httpx2

        client = httpx2.Client(base_url=os.environ["APP_URL"], verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

        def ask(text="Hello", model="gpt-4o-2024-08-06"):
            body = {"model": model, "messages": [{"role": "user", "content": text}]}
            response = client.post("/v1/chat/completions", json=body).raise_for_status()
            return response.json()["choices"][0]["message"]["content"]
        """
    )
    pytester.run_tests = partial(pytester.runpytest_subprocess, "-p", "no:cacheprovider")
    return pytester


@pytest.fixture
def cli(monkeypatch):
    from typer.testing import CliRunner

    from llmcassette.cli import build_app

    for name in ("FORCE_COLOR", "NO_COLOR"):
        monkeypatch.delenv(name, raising=False)

    def run(*arguments, code=0, **options):
        project_root.cache_clear()
        result = CliRunner().invoke(build_app(), list(map(str, arguments)), catch_exceptions=False, **options)
        assert result.exit_code == code, result.output
        if code == 2:
            assert result.stderr.count("\n") == 1, result.stderr
        return result.stderr if code == 2 else result.stdout

    return run


@pytest.fixture
def home(tmp_path, monkeypatch):
    """An empty project, as the working directory."""
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "pyproject.toml").write_text('[project]\nname = "app"\n')
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path))
    return folder


@pytest.fixture
def git(home, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home.parent / "gitconfig"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    (home.parent / "gitconfig").write_text("[user]\nname = test\nemail = test@example.com\n")

    def run(*arguments):
        return subprocess.run(["git", *map(str, arguments)], check=True, capture_output=True, text=True).stdout

    def commit():
        run("add", "-A")
        run("commit", "-qm", "change")

    run("init", "-qb", "main")
    run.commit = commit
    return run
