"""The official SDKs, unchanged. Each replays with its server stopped."""

import ssl
from decimal import Decimal

import openai
import pytest
import trustme
from google import genai

from llmcassette import CassetteMiss, ToolCall
from llmcassette.providers.prices import price_of
from tests.conftest import NO_TLS
from tests.sockets.servers import LIVE, REALTIME, Realtime, clip, gemini_live, responses, say


def client_of(server, kind=openai.OpenAI):
    http = openai.DefaultHttpxClient if kind is openai.OpenAI else openai.DefaultAsyncHttpxClient
    return kind(base_url=f"http://{server.address}/v1", api_key="test", http_client=http(verify=NO_TLS))


def ask_for_weather(server, instructions="Be brief."):
    tools = [{"type": "function", "name": "weather", "parameters": {"type": "object"}}]
    events = []
    with client_of(server).realtime.connect(model=REALTIME) as connection:
        connection.session.update(session={"type": "realtime", "instructions": instructions, "tools": tools})
        connection.send(say("How is the weather?"))
        connection.response.create()
        for event in connection:
            events.append(event.to_dict(warnings=False))
            if event.type == "response.done":
                if (item := event.response.output[0]).type != "function_call":
                    break
                result = {"type": "function_call_output", "call_id": item.call_id, "output": "rain"}
                connection.conversation.item.create(item=result)
                connection.response.create()
    return events


def test_realtime_replays_a_tool_round_as_two_calls(serve, record, replay):
    server = serve(Realtime(audio=clip(10_000)))
    with record() as recording:
        live = ask_for_weather(server)
    server.stop()
    with replay() as replaying:
        assert ask_for_weather(server) == live
    for first, second in (recording.calls, replaying.calls):
        assert [one["content"] for one in first.messages] == ["Be brief.", "How is the weather?"]
        assert (first.tool_calls, first.finish_reason) == ([ToolCall("weather", {"at": "Oslo"})], "tool_calls")
        assert [one["content"] for one in second.messages] == ["Be brief.", "rain"]
        assert (second.text, second.served_model, list(second.tools)) == ("You said: rain", REALTIME, ["weather"])
        assert price_of(second).dollars == Decimal(10 * 4 + 100 * 32 + 20 * 16 + 200 * 64) / 10**6


def test_an_edited_instruction_is_a_miss_with_a_diff(realtime, record, replay):
    with record():
        ask_for_weather(realtime, "Answer in one short sentence.")
    with pytest.raises(CassetteMiss, match=r"session.instructions: .*\[-short-\].*\{\+long\+\}"), replay():
        ask_for_weather(realtime, "Answer in one long sentence.")
    assert realtime.connections == 1


@pytest.mark.filterwarnings("ignore:This block dropped")
def test_recording_the_same_answers_again_changes_no_byte(serve, record, path):
    contents = []
    for model in (Realtime(audio=clip(50_000)), Realtime(audio=clip(50_000), chunk=1000), Realtime(audio=clip(9, 1))):
        with record():
            ask_for_weather(serve(model))
        contents.append(path.read_bytes())
    assert contents[0] == contents[1] != contents[2]


async def test_async_realtime(realtime, record, replay):
    async def talk():
        async with client_of(realtime, openai.AsyncOpenAI).realtime.connect(model=REALTIME) as connection:
            await connection.send(say("Hello"))
            await connection.response.create()
            return [await connection.recv_bytes() for _ in range(8)]

    with record():
        live = await talk()
    realtime.stop()
    with replay() as cassette:
        assert await talk() == live
    assert [call.text for call in cassette.calls] == ["You said: Hello"]


def test_responses(serve, record, replay):
    def talk():
        previous = {}
        with client_of(server).responses.connect() as connection:
            for text in ("one", "two"):
                connection.response.create(model="gpt-4o-2024-08-06", input=text, **previous)
                done = next(event for event in connection if event.type == "response.completed")
                previous = {"previous_response_id": done.response.id}
        return previous

    server = serve(responses)
    with record():
        live = talk()
    server.stop()
    with replay() as cassette:
        assert talk() == live
    assert [
        (call.model, call.messages[0]["content"], call.text, call.usage.total_tokens) for call in cassette.calls
    ] == [("gpt-4o-2024-08-06", text, f"You said: {text}", 7) for text in ("one", "two")]


async def test_gemini_live_with_audio_in_other_chunks(serve, record, replay, path):
    authority, theirs, ours = (
        trustme.CA(),
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER),
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
    )
    authority.issue_cert("127.0.0.1").configure_cert(theirs)
    authority.configure_trust(ours)
    server = serve(gemini_live, ssl=theirs)

    async def talk(key, chunk):
        tls = {"client_args": {"verify": ours}, "async_client_args": {"ssl": ours, "verify": ours}}
        client = genai.Client(api_key=key, http_options={"base_url": f"http://{server.address}", **tls})
        messages, audio = [], clip(6000)
        async with client.aio.live.connect(model=LIVE) as session:
            for at in range(0, len(audio), chunk):
                await session.send_realtime_input(audio={"data": audio[at : at + chunk], "mime_type": "audio/pcm"})
            await session.send_realtime_input(audio_stream_end=True)
            async for message in session.receive():
                messages.append(message)
                for call in message.tool_call.function_calls if message.tool_call else ():
                    result = {"id": call.id, "name": call.name, "response": {"sky": "rain"}}
                    await session.send_tool_response(function_responses=result)
        return messages

    with record():
        live = await talk(key := "AIza" + "Sy8x" * 8 + "abc", 1000)
    server.stop()
    with replay() as cassette:
        assert await talk("test", 701) == live
    first, second = cassette.calls
    assert (first.model, first.messages[0]["content"], first.tool_calls[0].name) == (LIVE, "[audio]", "weather")
    assert (second.model, second.text, second.usage.output_tokens) == (LIVE, "It rains.", 1000)
    assert price_of(second).dollars == Decimal("0.01205")
    assert key not in path.read_text()
