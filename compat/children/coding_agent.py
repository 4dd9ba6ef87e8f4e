"""Records a turn of the Claude Agent SDK, and replays it in another folder on another day.

It runs in a network namespace that has only loopback, in a project whose options are those of docs/processes.md.
"""

import asyncio
import socket
import tempfile
from pathlib import Path

from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

from llmcassette import llm_cassette
from tests.support.answers import Tool
from tests.support.server import Server

QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
    "DISABLE_ERROR_REPORTING",
    "DISABLE_TELEMETRY",
)


async def ask_agent(**env):
    home, folder = tempfile.mkdtemp(), tempfile.mkdtemp()
    Path(folder, "notes.txt").write_text("Buy milk.")
    options = ClaudeAgentOptions(
        model="claude-sonnet-4-6",
        system_prompt={"type": "preset", "preset": "claude_code"},
        tools=["Bash"],
        allowed_tools=["Bash"],
        cwd=folder,
        env={"HOME": home, "ANTHROPIC_BASE_URL": server.url, **dict.fromkeys(QUIET, "1"), **env},
    )
    messages = [message async for message in query(prompt="What do the notes say?", options=options)]
    return next(message.result for message in messages if isinstance(message, ResultMessage))


assert [name for _, name in socket.if_nameindex()] == ["lo"]
server = Server()
server.say(Tool("Bash", {"command": "cat notes.txt"}), "They say to buy milk.")
with llm_cassette("agent.yaml", mode="record"):
    print(asyncio.run(ask_agent(TZ="Etc/GMT+12", ANTHROPIC_API_KEY="made-up-secret-0123456789")))
server.stop()
with llm_cassette("agent.yaml"):
    print(asyncio.run(ask_agent(TZ="Etc/GMT-14")))
