"""Records under the releases of a year ago, and carries to today's: `python -m benchmarks.bumps FOLDER [NAME...]`.

The environments are installed into FOLDER with uv, and kept. The model is a server on loopback.
"""

import os
import re
import secrets
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.__main__ import row, table
from llmcassette import providers
from llmcassette.base.bodies import encode_body
from llmcassette.base.calls import ToolCall, Usage
from llmcassette.base.exchange import Exchange, Request, Response
from llmcassette.providers import writers
from tests.support.server import Reply, Server

HERE = Path(__file__).parent
A_YEAR_AGO = "2026-01-01"
PACKAGES = {
    "langchain": ["langchain", "langchain-openai", "langchain-anthropic"],
    "pai": ["pydantic-ai-slim[anthropic,openai]"],
    "litellm": ["litellm"],
    "agents": ["openai-agents"],
}
OFFLINE = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def respond(seen):
    """Calls the first tool that it is offered, once. Then it answers, in JSON if that is asked for."""
    request = Request("POST", f"http://127.0.0.1{seen.path}", body=seen.json)
    asked = providers.read_call(Exchange(request, Response(None)))
    names = [] if any(message["role"] == "tool" for message in asked.messages) else list(asked.tools)[:1]
    tools = [ToolCall(name, {} if "transfer" in name else {"city": "Oslo"}, secrets.token_hex(12)) for name in names]
    text = "" if tools else '{"city": "Oslo"}' if asked.response_schema else "It is sunny in Oslo."
    reply = writers.Reply(
        request=request,
        call=providers.as_model_call(request),
        user_agent=seen.headers.get("user-agent", ""),
        id=secrets.token_hex(12),
        text=text,
        tool_calls=tools,
        finish="tool_calls" if tools else "stop",
        usage=Usage(100, 10),
    )
    response = writers.write_answer(reply)
    return Reply(b"".join(encode_body(response.body)), headers=response.headers)


def python_with(packages, folder, *options):
    python, uv = folder / "bin" / "python", [Path(sys.executable).with_name("uv"), "--quiet"]
    if not python.exists():
        subprocess.run([*uv, "venv", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, *options, *packages, "pytest"], check=True)
        subprocess.run([*uv, "pip", "install", "--python", python, "--editable", HERE.parent.parent], check=True)
    return python


def bump(name, folder):
    old = python_with(PACKAGES[name], folder / f"{name}-old", "--exclude-newer", A_YEAR_AGO)
    new = python_with(PACKAGES[name], folder / f"{name}-new")
    shutil.rmtree(project := folder / f"{name}-suite", ignore_errors=True)
    project.mkdir()
    shutil.copy(HERE / f"{name}_suite.py", project / "test_app.py")
    (project / "pyproject.toml").write_text("[tool.llmcassette]\n")
    server = Server()
    server.respond = respond
    variables = os.environ | OFFLINE | {"SERVER": server.url}
    variables |= {"HTTPS_PROXY": server.url, "https_proxy": server.url}  # it turns down every tunnel

    def output(python, *arguments):
        return subprocess.run([python, *arguments], cwd=project, env=variables, capture_output=True, text=True).stdout

    def passed(python, *arguments):
        said = output(python, "-m", "pytest", "-q", "--tb=short", *arguments)
        return int(found[1]) if (found := re.search(r"(\d+) passed", said.splitlines()[-1])) else 0

    recorded = passed(old, "--llm-mode=record")
    server.stop()
    missed = recorded - passed(new, "--llm-offline")
    (folder / f"{name}.txt").write_text(output(new, "-m", "llmcassette.cli", "carry"))
    package = PACKAGES[name][0].partition("[")[0]
    versions = (
        output(one, "-c", f"import importlib.metadata as m; print(m.version({package!r}))") for one in (old, new)
    )
    row(package, " to ".join(map(str.strip, versions)), *map(str, (recorded, missed, passed(new, "--llm-offline"))))


if __name__ == "__main__":
    table("package", "releases", "tests", "missed", "pass after carry")
    for chosen in sys.argv[2:] or PACKAGES:
        bump(chosen, Path(sys.argv[1]).absolute())
