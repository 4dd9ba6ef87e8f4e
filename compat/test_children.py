"""Real programs as children. Each records from a server on TLS, and replays once that has stopped."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import anthropic
import openai
import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from mcp import ClientSession, StdioServerParameters, stdio_client

import llmcassette
from compat.cloud_answers import SECRET
from llmcassette import llm_cassette
from tests.children.programs import output, secure_server
from tests.support import answers
from tests.support.apps import ask, ask_claude
from tests.support.server import Reply

PROGRAMS = Path(__file__).with_name("children")
ROOT = Path(__file__).parents[1]
KEYS = {"OPENAI_API_KEY": SECRET, "ANTHROPIC_API_KEY": SECRET}


@pytest.fixture
def secure(tmp_path, monkeypatch):
    running = secure_server(roots := str(tmp_path / "roots.pem"))
    monkeypatch.setenv("SSL_CERT_FILE", roots)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{running.url}/v1")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", running.url)
    yield running
    running.stop()


def is_signed_rightly(seen, url, credentials):
    """As AWS would check it, from what has arrived."""
    names, signature = re.search(r"SignedHeaders=(\S+), Signature=(\w+)", seen.headers["authorization"]).groups()
    request = AWSRequest("POST", url + seen.path, {name: seen.headers[name] for name in names.split(";")}, seen.content)
    request.context["timestamp"] = seen.headers["x-amz-date"]
    auth = SigV4Auth(credentials, "bedrock", "us-east-1")
    return auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request) == signature


def test_a_python_cli_with_openai_anthropic_and_boto3(secure, path):
    command = [sys.executable, PROGRAMS / "python_cli.py", secure.url]
    aws = {"AWS_ACCESS_KEY_ID": "AKIAIOSFODNN7EXAMPLE", "AWS_SECRET_ACCESS_KEY": SECRET}
    with llm_cassette(path, mode="record"):
        assert output(command, env=os.environ | KEYS | aws) == "Answer 1.\nAnswer 2.\nAnswer 3."
    assert is_signed_rightly(secure.requests[2], secure.url, Credentials(*aws.values()))
    assert SECRET not in path.read_text()
    secure.stop()
    with llm_cassette(path):
        assert output(command) == "Answer 1.\nAnswer 2.\nAnswer 3."


async def test_an_mcp_server_under_the_official_stdio_client(secure, path):
    async def summarize(env):
        arguments = [str(PROGRAMS / "mcp_server.py"), f"{secure.url}/v1"]
        child = StdioServerParameters(command=sys.executable, args=arguments, env=env)
        async with stdio_client(child, sys.__stderr__) as streams, ClientSession(*streams) as session:
            await session.initialize()
            return (await session.call_tool("summarize", {"text": "Hello"})).content[0].text

    async with llm_cassette(path, mode="record"):
        assert await summarize(KEYS) == "Answer 1."
    secure.stop()
    async with llm_cassette(path):
        assert await summarize(None) == "Answer 1."


def test_fastapi_under_uvicorn_in_a_session_fixture(secure, pytester, monkeypatch):
    def respond(seen):
        return Reply(answers.build(seen, f"About the {seen.json['messages'][0]['content']}.")[0])

    def run_tests(*flags):
        return pytester.runpytest_subprocess("-p", "llmcassette.pytest_plugin", "-p", "xdist", *flags)

    secure.respond = respond
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    shop = Path(shutil.copy(PROGRAMS / "web/shop.py", pytester.path))
    shutil.copy(PROGRAMS / "web/shop_tests.py", pytester.path / "test_shop.py")
    with monkeypatch.context() as patch:
        patch.setenv("OPENAI_API_KEY", SECRET)
        run_tests("--llm-mode=record").assert_outcomes(passed=4)
    secure.stop()
    assert [len(llmcassette.load(file).calls) for file in pytester.path.glob("cassettes/*/*.yaml")] == [1] * 4
    run_tests("--llm-offline", "-n", "2").assert_outcomes(passed=4)
    shop.write_text(shop.read_text().replace("    messages = ", "    raise RuntimeError\n    messages = "))
    run_tests("--llm-offline", "-k", "refund").assert_outcomes(failed=1)


def test_npm_test_under_run_with_both_node_sdks(secure, path):
    command = [sys.executable, "-m", "llmcassette.cli", "run", path, "--", "npm", "test", "--prefix", PROGRAMS / "node"]
    env = os.environ | {"npm_config_update_notifier": "false"}
    assert subprocess.run(command, env=env | KEYS | {"LLMCASSETTE_MODE": "record"}).returncode == 0
    secure.stop()
    assert [call.text for call in llmcassette.load(path).calls] == [f"Answer {number}." for number in (1, 2, 3, 4)]
    assert subprocess.run(command, env=env).returncode == 0


def test_what_python_recorded_in_process_replays_to_node(secure, path):
    gpt, claude = openai.OpenAI(api_key=SECRET), anthropic.Anthropic(api_key=SECRET)
    same = {"messages": [{"role": "user", "content": "Hello"}], "stream": True}
    with llm_cassette(path, mode="record"):
        ask(gpt)
        list(gpt.chat.completions.create(model="gpt-4o-2024-08-06", **same))
        ask_claude(claude)
        list(claude.messages.create(model="claude-sonnet-4-6", max_tokens=50, **same))
    secure.stop()
    with llm_cassette(path, on_unused="fail"):
        assert subprocess.run(["node", PROGRAMS / "node/app.test.mjs"]).returncode == 0


def test_a_coding_agent_with_the_masks_from_the_docs(tmp_path):
    section = (ROOT / "docs/processes.md").read_text().partition("## Coding agents")[2]
    (tmp_path / "pyproject.toml").write_text(re.search(r"```toml\n(.*?)```", section, re.DOTALL)[1])
    script = shutil.copy(PROGRAMS / "coding_agent.py", tmp_path)
    only_loopback = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    env = {"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), "TMPDIR": str(tmp_path)}
    assert output([*only_loopback, sys.executable, script], env=env, check=True) == "\n".join(
        ["They say to buy milk."] * 2
    )
    recorded = (tmp_path / "cassettes/agent.yaml").read_text()
    assert "Buy milk." in recorded and SECRET not in recorded
