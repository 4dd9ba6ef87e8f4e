"""OpenAI's Live, Gemini's live Interactions and music, and Mistral's audio are models' sockets."""

import json

import pytest
from google import genai
from websockets.sync.client import connect

from llmcassette import CassetteMiss, UnpinnedModel, providers
from llmcassette.providers import model_calls
from tests.sockets.servers import clip, encoded
from tests.sockets.test_sdks import client_of

SPEECH = clip(600)
VOICE = {"model": "gpt-live-1.1", "instructions": "Be brief."}


def openai_live(socket):
    def send(kind, **fields):
        socket.send(json.dumps({"type": kind, "event_id": "event_1", **fields}))

    for frame in map(json.loads, socket):
        if frame["type"] == "session.start":
            send("session.started", session=frame["session"], client_event_id=frame.get("event_id"))
        elif frame["type"] == "session.input_audio.mute":
            send("session.input_transcript.delta", delta="Weather?")
            call = {"type": "function_call", "name": "weather", "call_id": "call_1", "arguments": '{"at":"Oslo"}'}
            send("response.event", event={"type": "response.output_item.done", "output_index": 0, "item": call})
            send("response.event", event={"type": "response.completed", "response": {"id": "resp_1"}})
        elif frame["type"] == "response.create":
            send("session.output_transcript.delta", delta="It rains.")
            send("session.output_audio.delta", delta=encoded(clip(300)))
            send("session.closed", reason="close_requested", usage={"seconds": 3})


def talk_live(server, chunk=200, event_id="mine", session=VOICE):
    events = []
    with client_of(server).live.connect() as connection:
        connection.send({"type": "session.start", "session": session, "event_id": event_id})
        assert connection.recv().client_event_id == event_id
        for at in range(0, len(SPEECH), chunk):
            connection.send({"type": "session.input_audio.append", "audio": encoded(SPEECH[at : at + chunk])})
        connection.send({"type": "session.input_audio.mute"})
        while not events or events[-1]["type"] != "session.closed":
            events.append(event := connection.recv().to_dict(warnings=False))
            if event.get("event", {}).get("type") == "response.completed":
                result = {"type": "function_call_output", "call_id": "call_1", "output": "rain"}
                connection.send({"type": "response.item.create", "item": result})
                connection.send({"type": "response.create"})
    return events


def test_openai_live(serve, record, replay):
    server = serve(openai_live)
    with record():
        live = talk_live(server)
    with replay(on_unused="fail") as cassette:
        assert talk_live(server, chunk=150, event_id="another") == live
    first, second = cassette.calls
    assert [message["content"] for message in first.messages] == ["Be brief.", "[audio]"]
    assert (first.model, first.tool_calls[0].arguments) == (VOICE["model"], {"at": "Oslo"})
    assert (second.model, second.messages[-1]["content"], second.text) == (VOICE["model"], "rain", "It rains.")
    with pytest.raises(CassetteMiss), replay():
        talk_live(server, session=VOICE | {"instructions": "Be kind."})
    assert server.connections == 1


def test_an_alias_that_live_delegates_to_is_refused(serve, record):
    server = serve(openai_live)
    with pytest.raises(UnpinnedModel, match="gpt-4o"), record():
        talk_live(server, session=VOICE | {"delegation": {"type": "responses", "responses": {"model": "gpt-4o"}}})
    assert server.heard == []


@pytest.mark.usefixtures("remote")
def test_a_recording_from_before_its_api_was_known_replays(serve, record, replay, monkeypatch):
    def forget():
        providers.socket_at.cache_clear()
        model_calls._socket_candidate.cache_clear()

    server = serve(openai_live)
    with monkeypatch.context() as patch, record():
        patch.setattr(model_calls, "SOCKETS", [])
        forget()
        live = talk_live(server)
    forget()
    with replay(on_unused="fail"):
        assert talk_live(server) == live


def interactions(socket):
    def send(kind, **fields):
        socket.send(json.dumps({"event_type": kind, **fields}))

    for frame in map(json.loads, socket):
        match frame.get("event_type"):
            case "interaction.connect":
                send("interaction.connected")
                send("interaction.status_update", interaction_id="v1_a", status="idle")
            case "input.audio.stop":
                send("output.transcript.start", transcript_id="tr_0", source="user")
                send("output.transcript.delta", transcript_id="tr_0", text="Weather?")
                call = {"event_type": "function_call", "name": "weather", "arguments": {"at": "Oslo"}, "call_id": "c"}
                waiting = {"event_type": "interaction.status_update", "interaction_id": "v1_a"}
                socket.send(json.dumps({"events": [call, waiting | {"status": "requires_action"}]}))
            case "function_result":
                send("output.transcript.start", transcript_id="tr_1", source="model")
                send("output.transcript.delta", transcript_id="tr_1", text="It ran", transcription_type="interim")
                send("output.transcript.delta", transcript_id="tr_1", text="It rains.")
                send("output.audio.append", data=encoded(clip(300)))
                send("interaction.completed", usage={"total_input_tokens": 5, "total_output_tokens": 7})


@pytest.mark.filterwarnings("ignore:.*experimental")
async def test_geminis_live_interactions(serve, record, replay, path):
    server = serve(interactions)

    async def talk(chunk):
        client = genai.Client(api_key="test", http_options={"base_url": f"http://{server.address}"})
        events = []
        async with client.aio.interactions.connect("v1_a") as session:
            for at in range(0, len(SPEECH), chunk):
                await session.send({"event_type": "input.audio.append", "data": encoded(SPEECH[at : at + chunk])})
            await session.send({"event_type": "input.audio.stop"})
            async for event in session.receive():
                events.append(event)
                if event.event_type == "function_call":
                    await session.send({"event_type": "function_result", "call_id": "c", "result": "rain"})
        return events

    with record():
        live = await talk(200)
    with replay(on_unused="fail") as cassette:
        assert await talk(150) == live
    first, second = cassette.calls
    assert (first.messages[0]["content"], first.text, first.finish_reason) == ("[audio]", "", "tool_calls")
    assert (second.messages[0]["content"], second.text, second.usage.output_tokens) == ("rain", "It rains.", 7)
    assert (server.connections, second.response.turn.media) == (1, {3: clip(300)})


def test_geminis_music(serve, record, replay):
    def music(socket):
        for frame in map(json.loads, socket):
            chunk = {"data": encoded(clip(300)), "mimeType": "audio/l16;rate=48000;channels=2"}
            socket.send(
                json.dumps({"setupComplete": {}} if "setup" in frame else {"serverContent": {"audioChunks": [chunk]}})
            )

    server, heard = serve(music), []
    url = f"{server.url}/ws/google.ai.generativelanguage.v1alpha.GenerativeService.BidiGenerateMusic"
    prompts = {"clientContent": {"weightedPrompts": [{"text": "Cello", "weight": 1}]}}
    for block in (record, replay):
        with block() as cassette, connect(url) as socket:
            for frame in ({"setup": {"model": "models/lyria-002"}}, prompts):
                socket.send(json.dumps(frame))
                heard.append(socket.recv(timeout=10))
        assert [(call.model, call.messages[0]["content"]) for call in cassette.calls] == [("lyria-002", "Cello")]
    assert (heard[:2], server.connections) == (heard[2:], 1)


def test_mistrals_transcription(serve, record, replay):
    def transcribe(socket):
        socket.recv()
        socket.send(json.dumps({"type": "transcription.text.delta", "text": "Hello"}))
        next(frame for frame in socket if "input_audio.end" in frame)
        usage = {"prompt_tokens": 4, "completion_tokens": 2}
        socket.send(json.dumps({"type": "transcription.done", "text": "Hello there", "usage": usage}))

    server = serve(transcribe)
    for block, chunk in ((record, 200), (replay, 150)):
        with (
            block() as cassette,
            connect(f"{server.url}/v1/audio/transcriptions/realtime?model=voxtral-2602") as socket,
        ):
            for at in range(0, len(SPEECH), chunk):
                socket.send(json.dumps({"type": "input_audio.append", "audio": encoded(SPEECH[at : at + chunk])}))
            socket.send('{"type": "input_audio.end"}')
            assert len(list(socket)) == 2
        (call,) = cassette.calls
        assert (call.messages[0]["content"], call.text, call.usage.output_tokens) == ("[audio]", "Hello there", 2)
