"""`@recorded` tools under the real frameworks, and MCP over stdio."""

from __future__ import annotations

import asyncio
import os
import sqlite3
import sys
from contextlib import AsyncExitStack
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import agents
import agents.mcp
import mcp
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.tools import ToolRuntime, tool
from langchain_core.callbacks import Callbacks
from langchain_core.runnables import RunnableConfig
from langchain_openai import ChatOpenAI
from pydantic import BaseModel
from pydantic_ai.models.openai import OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

from llmcassette import CassetteMiss, load, recorded
from tests.support.answers import Tool
from tests.support.apps import GPT, user
from tests.support.runs import in_a_new_run

ANSWER = "Three are left."
QUESTION = "Is A1 in stock?"


class Stock(BaseModel):
    left: int
    due: date


@dataclass
class Shop:
    store: str
    db: sqlite3.Connection | None

    def look_up(self, sku):
        [left] = self.db.execute("select left from stock where sku = ? and store = ?", [sku, self.store]).fetchone()
        return Stock(left=left, due=date(2024, 3, 1))


@pytest.fixture
def db():
    connection = sqlite3.connect(":memory:", check_same_thread=False)
    connection.executescript("create table stock(sku, store, left); insert into stock values ('A1', 'north', 3)")
    yield connection
    connection.close()


def unrecorded(**options):
    return lambda function: function


def under_pydantic_ai(url, shop, decorator, is_async):
    model = OpenAIResponsesModel(GPT, provider=OpenAIProvider(base_url=f"{url}/v1", api_key="test"))

    def stock(ctx: pydantic_ai.RunContext[Shop], sku: str, since: date | None = None) -> Stock:
        """How many are left.

        Args:
            sku: The article's number.
        """
        if sku != sku.upper():
            raise pydantic_ai.ModelRetry("Use capitals.")
        return ctx.deps.look_up(sku)

    async def stock_async(ctx: pydantic_ai.RunContext[Shop], sku: str) -> Stock:
        return stock(ctx, sku)

    function = decorator(ignore=["ctx.deps.db"])(stock_async if is_async else stock)
    agent = pydantic_ai.Agent(model, deps_type=Shop, tools=[pydantic_ai.Tool(function, name="stock")])
    return asyncio.run(agent.run(QUESTION, deps=shop)).output


def agents_model(url):
    return agents.OpenAIResponsesModel(GPT, openai.AsyncOpenAI(base_url=f"{url}/v1", api_key="test"))


def under_openai_agents(url, shop, decorator, is_async):
    def stock(ctx: agents.RunContextWrapper[Shop], sku: str, since: date | None = None) -> Stock:
        """How many are left.

        Args:
            sku: The article's number.
        """
        if sku != sku.upper():
            raise ValueError("Use capitals.")
        return ctx.context.look_up(sku)

    async def stock_async(ctx: agents.RunContextWrapper[Shop], sku: str) -> Stock:
        return stock(ctx, sku)

    function = decorator(ignore=["ctx.context.db"])(stock_async if is_async else stock)
    agent = agents.Agent(
        "clerk", model=agents_model(url), tools=[agents.function_tool(function, name_override="stock")]
    )
    return asyncio.run(agents.Runner.run(agent, QUESTION, context=shop)).final_output


def under_langchain(url, shop, decorator, is_async):
    def stock(sku: str, runtime: ToolRuntime[Shop], config: RunnableConfig, callbacks: Callbacks = None) -> Stock:
        """How many are left."""
        return runtime.context.look_up(sku.upper())

    async def stock_async(sku: str, runtime: ToolRuntime[Shop], config: RunnableConfig) -> Stock:
        """How many are left."""
        return stock(sku, runtime, config)

    function = decorator(ignore=["runtime.context.db"])(stock_async if is_async else stock)
    model = ChatOpenAI(model=GPT, base_url=f"{url}/v1", api_key="test")
    agent = create_agent(model, [tool("stock")(function)], context_schema=Shop)
    asked = {"messages": user(QUESTION)}
    state = asyncio.run(agent.ainvoke(asked, context=shop)) if is_async else agent.invoke(asked, context=shop)
    return state["messages"][-1].text


@pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize("run", [under_pydantic_ai, under_openai_agents, under_langchain])
def test_a_tool_replays_without_its_database(run, is_async, server, path, db):
    turns = [Tool("stock", {"sku": "a1"}), Tool("stock", {"sku": "A1"}), ANSWER]
    server.say(*turns, *turns)
    run(server.url, Shop("north", db), unrecorded, is_async)
    with in_a_new_run(path, mode="record"):
        assert run(server.url, Shop("north", db), recorded, is_async) == ANSWER
    assert server.requests[0].json["tools"] == server.requests[3].json["tools"]
    assert b"2024" in server.requests[-1].content
    server.stop()

    with in_a_new_run(path, on_unused="fail"):
        assert run(server.url, Shop("north", None), recorded, is_async) == ANSWER
    with pytest.raises(CassetteMiss, match=r"store: .*north.*south"), in_a_new_run(path):
        run(server.url, Shop("south", None), recorded, is_async)


@pytest.fixture
def warehouse(tmp_path):
    file = tmp_path / "stock.json"
    file.write_text('{"A1": 3, "B2": 0}')
    return file


@pytest.fixture
def command(warehouse):
    return {
        "command": sys.executable,
        "args": [str(Path(__file__).parent / "children" / "mcp_stock.py"), str(warehouse)],
    }


@pytest.fixture
def _recorded_mcp(monkeypatch):
    """As in the manual."""
    monkeypatch.setattr(mcp.ClientSession, "call_tool", recorded(mcp.ClientSession.call_tool))


async def with_session(command, skus):
    with open(os.devnull, "w") as log:
        async with mcp.stdio_client(mcp.StdioServerParameters(**command), log) as streams:  # noqa: SIM117
            async with mcp.ClientSession(*streams) as session:
                await session.initialize()
                tools = await session.list_tools()
                return [session.server_capabilities, tools] + [
                    await session.call_tool("stock", {"sku": sku}) for sku in skus
                ]


async def with_client(command, skus):
    async with mcp.Client(mcp.StdioServerParameters(**command)) as client:
        listed = [client.server_capabilities, await client.list_tools()]
        return listed + [await client.call_tool("stock", {"sku": sku}) for sku in skus]


@pytest.mark.usefixtures("_recorded_mcp")
@pytest.mark.parametrize("talk", [with_session, with_client])
def test_mcp_replays_with_no_server(talk, command, path):
    with in_a_new_run(path, mode="record"):
        asyncio.run(talk(command, ["A1"]))
    with in_a_new_run(path, mode="missing"):  # the new call needs a real handshake
        live = asyncio.run(talk(command, ["A1", "B2", "unknown"]))
    assert [one.structured_content for one in live[2:]] == [{"left": 3}, {"left": 0}, None]
    command["command"] = "not-installed"

    with in_a_new_run(path, on_unused="fail"):
        replayed = asyncio.run(talk(command, ["A1", "B2", "unknown"]))
    assert replayed == live
    assert [one.model_dump(exclude_unset=True) for one in replayed] == [
        one.model_dump(exclude_unset=True) for one in live
    ]
    with pytest.raises(CassetteMiss, match=r"arguments\.sku: .*C3"), in_a_new_run(path):
        asyncio.run(talk(command, ["C3"]))


def test_a_session_is_live_once_the_decorator_is_taken_off(command, path):
    recorded(mcp.ClientSession.call_tool)
    with in_a_new_run(path):
        assert asyncio.run(with_session(command, ["A1"]))[-1].structured_content == {"left": 3}


@pytest.mark.usefixtures("_recorded_mcp")
def test_two_servers_keep_their_own_results(command, tmp_path, path):
    (other := tmp_path / "other.json").write_text('{"A1": 8}')
    commands = [command, command | {"args": [command["args"][0], str(other)]}]

    async def left(order):
        async with AsyncExitStack() as stack:
            clients = [
                await stack.enter_async_context(mcp.Client(mcp.StdioServerParameters(**one))) for one in commands
            ]
            results = await asyncio.gather(*(clients[at].call_tool("stock", {"sku": "A1"}) for at in order))
        return [one.structured_content["left"] for one in results]

    with in_a_new_run(path, mode="record"):
        assert asyncio.run(left([0, 1])) == [3, 8]
    with in_a_new_run(path):
        assert asyncio.run(left([1, 0])) == [8, 3]


@pytest.mark.usefixtures("_recorded_mcp")
def test_a_framework_s_callback_and_time_limit_do_not_count(command, path):
    async def left(seconds):
        async def on_progress(*_):
            pass

        async with mcp.Client(mcp.StdioServerParameters(**command)) as client:
            return (await client.session.call_tool("stock", {"sku": "A1"}, seconds, on_progress)).structured_content

    for mode, seconds in (("record", 120), ("replay", 60)):
        with in_a_new_run(path, mode=mode):
            assert asyncio.run(left(seconds)) == {"left": 3}


@pytest.mark.usefixtures("_recorded_mcp")
def test_a_replayed_call_leaves_the_session_knowing_its_tool(command, path):
    """fastmcp parses a result by the schema that the session holds, and asks for it if there is none."""

    async def validated():
        async with mcp.Client(mcp.StdioServerParameters(**command)) as client:
            results = await asyncio.gather(*(client.session.call_tool("stock", {"sku": sku}) for sku in ("A1", "B2")))
            await client.session.validate_tool_result("stock", results[0])
        return [one.structured_content["left"] for one in results]

    for mode in ("record", "replay"):
        with in_a_new_run(path, mode=mode, on_unused="fail"):
            assert asyncio.run(validated()) == [3, 0]


def test_an_mcp_error_keeps_its_code(path):
    @recorded
    def call():
        raise mcp.MCPError(-32602, "Unknown tool", {"name": "x"})

    for mode in ("record", "replay"):
        with in_a_new_run(path, mode=mode), pytest.raises(mcp.MCPError, match="Unknown tool") as caught:
            call()
        assert (caught.type, caught.value.code, caught.value.data) == (mcp.MCPError, -32602, {"name": "x"})


@pytest.mark.usefixtures("_recorded_mcp")
def test_an_agent_with_mcp_tools(command, server, path):
    async def run():
        async with agents.mcp.MCPServerStdio(command, client_session_timeout_seconds=120) as tools:
            agent = agents.Agent("clerk", model=agents_model(server.url), mcp_servers=[tools])
            return (await agents.Runner.run(agent, QUESTION)).final_output

    server.say(Tool("stock", {"sku": "A1"}), ANSWER)
    with in_a_new_run(path, mode="record"):
        assert asyncio.run(run()) == ANSWER
    command["command"] = "not-installed"
    with in_a_new_run(path, on_unused="fail"):
        assert asyncio.run(run()) == ANSWER


@pytest.mark.usefixtures("_recorded_mcp")
def test_a_model_call_of_the_server_s_own_is_not_stored(server, path):
    arguments = [str(Path(__file__).parent / "children" / "mcp_server.py"), f"{server.url}/v1"]
    command = mcp.StdioServerParameters(command=sys.executable, args=arguments, env={"OPENAI_API_KEY": "test"})

    async def summary():
        async with mcp.Client(command) as client:
            return (await client.call_tool("summarize", {"text": "Hello"})).content[0].text

    for mode in ("record", "replay"):
        with in_a_new_run(path, mode=mode, on_unused="fail"):
            assert asyncio.run(summary()) == "Answer 1."
        assert (len(load(path).calls), len(server.requests)) == (0, 1)
