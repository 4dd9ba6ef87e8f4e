"""WebSocket servers on loopback, and stand-ins for the models that speak over them."""

import base64
import json
import random
import threading
from contextlib import suppress
from itertools import count
from uuid import uuid4

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

REALTIME = "gpt-realtime-2025-08-28"
LIVE = "gemini-2.5-flash-native-audio-preview-09-2025"
LIVE_PATH = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent"


class SocketServer:
    """`handler` is called with each connection. `heard` has every message that reached the server."""

    def __init__(self, handler, **options):
        self.handler, self.heard, self.connections = handler, [], 0
        self._server = serve(self._attend, "127.0.0.1", 0, max_size=None, **options)
        self.address = f"127.0.0.1:{self._server.socket.getsockname()[1]}"
        self.url = f"ws://{self.address}"
        self.realtime_url = f"{self.url}/v1/realtime?model={REALTIME}"
        self._thread = threading.Thread(target=self._server.serve_forever, daemon=True)
        self._thread.start()

    def _attend(self, socket):
        self.connections += 1
        recv = socket.recv

        def noting(*args, **kwargs):
            self.heard.append(message := recv(*args, **kwargs))
            return message

        socket.recv = noting
        with suppress(ConnectionClosed):
            self.handler(socket)

    def stop(self):
        if self._thread.is_alive():
            self._server.shutdown()
            self._thread.join()


def clip(size, seed=0):
    return random.Random(seed).randbytes(size)


def encoded(audio):
    return base64.b64encode(audio).decode()


def append(audio):
    return json.dumps({"type": "input_audio_buffer.append", "audio": encoded(audio)})


def say(text):
    item = {"type": "message", "role": "user", "content": [{"type": "input_text", "text": text}]}
    return {"type": "conversation.item.create", "item": item}


def _new_id(prefix):
    return f"{prefix}_{uuid4().hex[:21]}"


class Realtime:
    """Repeats the last text, and calls a tool if it is about the weather. It answers each `turn_bytes` of audio too."""

    def __init__(self, *, turn_bytes=None, audio=b"", chunk=4800, prefix="You said:"):
        self.turn_bytes, self.audio, self.chunk, self.prefix = turn_bytes, audio, chunk, prefix

    def __call__(self, socket):
        def send(kind, **fields):
            socket.send(json.dumps({"type": kind, "event_id": _new_id("event"), **fields}, separators=(",", ":")))

        session = {"type": "realtime", "id": _new_id("sess"), "model": REALTIME}
        send("session.created", session=session)
        last, heard, turns = "nothing", 0, count()
        for frame in map(json.loads, socket):
            match frame["type"]:
                case "session.update":
                    send("session.updated", session=session | frame["session"])
                case "conversation.item.create":
                    item = frame["item"]
                    last = item.get("output") or item["content"][0]["text"]
                    send("conversation.item.added", item=item | {"id": _new_id("item")})
                case "conversation.item.truncate":
                    fields = {name: frame[name] for name in ("item_id", "content_index", "audio_end_ms")}
                    send("conversation.item.truncated", **fields)
                case "response.cancel":
                    send("error", error={"code": "response_cancel_not_active", "event_id": frame.get("event_id")})
                case "response.create":
                    self._respond(send, last, next(turns))
                case "input_audio_buffer.append" if self.turn_bytes:
                    heard += len(base64.b64decode(frame["audio"]))
                    while heard >= self.turn_bytes:
                        heard -= self.turn_bytes
                        self._respond(send, "something aloud, at some length, as people do", next(turns))

    def _respond(self, send, last, turn):
        response = {"id": _new_id("resp"), "conversation_id": _new_id("conv"), "status": "in_progress", "output": []}
        send("response.created", response=response)
        item = {"id": _new_id("item")}
        place = {"response_id": response["id"], "item_id": item["id"], "output_index": 0, "content_index": 0}
        if "weather" in last:
            item |= {
                "type": "function_call",
                "name": "weather",
                "call_id": _new_id("call"),
                "arguments": '{"at":"Oslo"}',
            }
        else:
            text = f"{self.prefix} {last}"
            for word in text.replace(" ", "\0 ").split("\0"):
                send("response.output_audio_transcript.delta", **place, delta=word)
            audio = self.audio[turn:] + self.audio[:turn]
            for at in range(0, len(audio), self.chunk):
                send("response.output_audio.delta", **place, delta=encoded(audio[at : at + self.chunk]))
            item |= {"type": "message", "role": "assistant", "content": [{"type": "output_audio", "transcript": text}]}
        usage = {
            "input_tokens": 110,
            "output_tokens": 220,
            "input_token_details": {"text_tokens": 10, "audio_tokens": 100, "cached_tokens": 0},
            "output_token_details": {"text_tokens": 20, "audio_tokens": 200},
        }
        send("response.output_item.done", **place, item=item | {"status": "completed"})
        send("response.done", response=response | {"status": "completed", "output": [item], "usage": usage})


def responses(socket):
    for frame in map(json.loads, socket):
        text = f"You said: {frame['input']}"
        response = {"id": _new_id("resp"), "object": "response", "model": frame["model"], "status": "in_progress"}
        output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}]
        done = response | {"status": "completed", "output": output, "usage": {"input_tokens": 3, "output_tokens": 4}}
        socket.send(json.dumps({"type": "response.created", "response": response}))
        socket.send(json.dumps({"type": "response.output_text.delta", "delta": text}))
        socket.send(json.dumps({"type": "response.completed", "response": done}))


def gemini_live(socket):
    """Calls a tool once the user has spoken, and answers aloud once the tool has."""

    def send(**frame):
        socket.send(json.dumps(frame, indent=2).encode())

    for frame in map(json.loads, socket):
        if "setup" in frame:
            send(setupComplete={})
        elif "audioStreamEnd" in str(frame) or "audio_stream_end" in str(frame):
            send(toolCall={"functionCalls": [{"name": "weather", "args": {"at": "Oslo"}, "id": _new_id("call")}]})
        elif "tool_response" in frame:
            part = {"inlineData": {"mimeType": "audio/pcm;rate=24000", "data": encoded(clip(3000))}}
            send(serverContent={"modelTurn": {"parts": [part]}})
            send(serverContent={"outputTranscription": {"text": "It rains."}})
            usage = {
                "promptTokenCount": 100,
                "responseTokenCount": 1000,
                "responseTokensDetails": [{"modality": "AUDIO", "tokenCount": 1000}],
            }
            send(serverContent={"turnComplete": True}, usageMetadata=usage)


def until(socket, kind="response.done"):
    """The frames that a client of `websockets.sync` gets, up to the first of this type."""
    frames = []
    while not frames or frames[-1]["type"] != kind:
        frames.append(json.loads(socket.recv(timeout=10)))
    return frames
