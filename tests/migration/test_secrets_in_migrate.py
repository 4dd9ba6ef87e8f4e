"""`migrate` shows no secret, and leaves none in its temp folder, even while it runs."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

SECRETS = {
    "OPENAI_API_KEY": "Zq81Lm2Xv7Kd93Pa4Rt6Yw5B",
    "CARRIED": "Hq7Lm2Xv9Kd4Pa6Rt8Yw3Bz5",
    "CUSTOMER": "cust-90417",
    "SHOP_TOKEN": "Xv9Kd4Pa6Rt8Yw3Bz5Nc1Hq7Lm2",
}

TESTS = """
import os, pathlib, signal, time
import app, pytest

pytestmark = pytest.mark.vcr
KEY, CARRIED, CUSTOMER = (os.environ[name] for name in ("OPENAI_API_KEY", "CARRIED", "CUSTOMER"))
IS_RECORDED = os.path.exists("cassettes")
app.client.headers["authorization"] = f"Bearer {CARRIED}"

def test_stale():
    app.ask(f"{KEY} {CARRIED} {CUSTOMER}" if IS_RECORDED else os.environ["SHOP_TOKEN"])

def test_fails():
    app.ask(f"{KEY} {CUSTOMER}")
    assert not IS_RECORDED, f"{KEY} {CARRIED} {CUSTOMER}"

def test_last(request):
    if job := request.config.pluginmanager.get_plugin("llmcassette-job"):
        with open("temp-files", "ab") as copy:
            folder = pathlib.Path(request.config.getoption("--llm-job")).parent
            copy.writelines(path.read_bytes() for path in folder.rglob("*") if path.is_file())
        if "STOP" in os.environ and job.phase.name == "prove":
            os.kill(os.getppid(), signal.SIGTERM)
            time.sleep(60)
"""


@pytest.fixture
def recorded(suite, monkeypatch):
    for name, value in SECRETS.items():
        monkeypatch.setenv(name, value)
    Path("pyproject.toml").write_text("[tool.llmcassette]\nredact = ['re:cust-\\d+']\n")
    suite.makepyfile(test_app=TESTS)
    suite.run_tests("--record-mode=once").assert_outcomes(passed=3)
    return suite


def test_no_secret_is_in_the_report_or_the_temp_files(recorded):
    recorded.makepyfile(test_broken="import os\nraise ValueError(os.environ['OPENAI_API_KEY'], os.environ['CUSTOMER'])")
    report = recorded.migrate()
    assert all(part in report for part in ("stale answer", "test_fails: AssertionError", "test_broken.py: "))
    everything = report + recorded.stderr + Path("temp-files").read_text("latin-1")
    assert "test_stale" in Path("temp-files").read_text("latin-1")
    assert [name for name, value in SECRETS.items() if value in everything] == []


@pytest.mark.skipif(os.name == "nt", reason="needs SIGTERM")
def test_sigterm_leaves_nothing(recorded, tmp_path):
    before = recorded.files()
    environment = {**os.environ, "TMPDIR": str(tmp_path), "STOP": "1"}
    done = subprocess.run([sys.executable, "-m", "llmcassette.cli", "migrate"], env=environment, capture_output=True)
    assert done.returncode in (130, 128 + signal.SIGTERM, -signal.SIGTERM), done.stderr
    Path("temp-files").unlink()
    assert (recorded.files(), list(tmp_path.iterdir())) == (before, [])
