"""The Agents SDK's realtime runner, which sends and listens in tasks of its own."""

import asyncio

from agents import function_tool
from agents.realtime import RealtimeAgent, RealtimeRunner

from llmcassette import llm_cassette
from tests.sockets.servers import REALTIME, Realtime, SocketServer, clip


@function_tool
def weather(at: str) -> str:
    """Tell the weather."""
    return f"rain in {at}"


async def talk(url):
    runner = RealtimeRunner(RealtimeAgent(name="Forecaster", instructions="Be brief.", tools=[weather]))
    config = {"url": url, "api_key": "test", "initial_model_settings": {"model_name": REALTIME}}
    audio, outputs = b"", []
    async with asyncio.timeout(20), await runner.run(model_config=config) as session:
        await session.send_message("How is the weather?")
        async for event in session:
            assert event.type != "error", event.error
            if event.type == "tool_end":
                outputs.append(event.output)
            elif event.type == "audio":
                audio += event.audio.data
            elif event.type == "agent_end" and audio:
                break
    return outputs, audio


def test_the_realtime_runner_replays_a_tool_round(tmp_path):
    server, path = SocketServer(Realtime(audio=clip(9600))), tmp_path / "realtime.yaml"
    with llm_cassette(path, mode="record"):
        live = asyncio.run(talk(server.realtime_url))
    server.stop()
    assert live[0] == ["rain in Oslo"]
    for _ in range(10):
        with llm_cassette(path, on_unused="fail") as cassette:
            assert asyncio.run(talk(server.realtime_url)) == live
        assert [call.text for call in cassette.calls] == ["", "You said: rain in Oslo"]
