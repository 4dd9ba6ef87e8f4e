"""Replies that overlap on one socket belong to their own questions, and replay in the order in which they came."""

import json
import random

import pytest
from websockets.sync.client import connect

from tests.sockets.servers import REALTIME, until
from tests.sockets.test_sdks import client_of

MODEL = "gpt-4o-2024-08-06"


def reply(text, lane=None, tokens=1):
    response = {"id": f"resp_{text}", "model": MODEL, "status": "in_progress"}
    output = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": f"About {text}"}]}]
    done = response | {"status": "completed", "output": output, "usage": {"input_tokens": 3, "output_tokens": tokens}}
    frames = [
        {"type": "response.created", "response": response},
        *({"type": "response.output_text.delta", "delta": word} for word in ("About ", text)),
        {"type": "response.completed", "response": done},
    ]
    return [frame | {"stream_id": lane} if lane else frame for frame in frames]


def answering(questions, frames):
    def handler(socket):
        for _ in range(questions):
            socket.recv()
        for frame in frames:
            socket.send(json.dumps(frame))
        list(socket)

    return handler


def pairs(cassette):
    return [(call.messages[-1]["content"], call.text) for call in cassette.calls]


def ask_all(server, questions, frames):
    with client_of(server).responses.connect() as connection:
        for text, lane in questions:
            connection.send({"type": "response.create", "model": MODEL, "input": text, "stream_id": lane})
        return [connection.recv().to_dict(warnings=False) for _ in frames]


@pytest.mark.parametrize("seed", range(6))
def test_replies_in_lanes_in_any_order(serve, record, replay, seed):
    chance = random.Random(seed)
    questions = [(f"q{number}", chance.choice(["a", "b", "c", None])) for number in range(6)]
    by_lane = {}
    for tokens, (text, lane) in enumerate(questions):
        by_lane.setdefault(lane, []).extend(reply(text, lane, tokens))
    frames = []
    while waiting := [lane for lane in by_lane.values() if lane]:
        frames.append(chance.choice(waiting).pop(0))
    server = serve(answering(6, frames))
    for block in (record, replay):
        with block() as cassette:
            assert ask_all(server, questions, frames) == frames
        assert pairs(cassette) == [(text, f"About {text}") for text, _ in questions]
        assert [call.usage.output_tokens for call in cassette.calls] == list(range(6))
    assert server.connections == 1


def test_replies_with_no_lane_are_told_apart_by_their_ids(serve, record, replay):
    slow, quick = reply("slow"), reply("quick")
    frames = [slow[0], quick[0], quick[-1], slow[-1]]
    server = serve(answering(2, frames))
    for block in (record, replay):
        with block() as cassette:
            assert ask_all(server, [("slow", None), ("quick", None)], frames) == frames
        assert pairs(cassette) == [("slow", "About slow"), ("quick", "About quick")]


def test_an_overtaken_reply_that_never_ends_and_an_error_keep_their_places(serve, record, replay):
    error = {"type": "error", "error": {"message": "No."}, "stream_id": "b"}
    frames = [*reply("slow", "a")[:2], *reply("quick", "c"), error]
    server = serve(answering(3, frames))
    for block in (record, replay):
        with block() as cassette:
            assert ask_all(server, [("slow", "a"), ("bad", "b"), ("quick", "c")], frames) == frames
        assert pairs(cassette) == [("slow", "About "), ("bad", ""), ("quick", "About quick")]
        assert [call.response.ending for call in cassette.calls] == ["abandoned", None, None]


def test_another_interleaving_of_the_same_replies_changes_no_byte(serve, record, path):
    one, other, versions = reply("one", "a"), reply("other", "b"), set()
    server = serve(None)
    for frames in (other + one, [one[0], *other, *one[1:]]):
        server.handler = answering(2, frames)
        with record():
            ask_all(server, [("one", "a"), ("other", "b")], frames)
        versions.add(path.read_bytes())
    assert len(versions) == 1


def test_a_steer_is_the_question_of_the_reply_that_follows_in_its_lane(serve, record, replay):
    def handler(socket):
        first = reply("first", "a")
        socket.recv()
        socket.send(json.dumps(first[0]))
        answering(2, [*reply("aside", "b"), *first[1:], *reply("shorter", "a")])(socket)

    server = serve(handler)
    for block in (record, replay):
        with block() as cassette, connect(f"{server.url}/v1/responses") as socket:
            socket.send(json.dumps({"type": "response.create", "model": MODEL, "input": "first", "stream_id": "a"}))
            socket.recv()
            socket.send(
                json.dumps({"type": "response.steer", "previous_response_id": "resp_first", "input": "shorter"})
            )
            socket.send(json.dumps({"type": "response.create", "model": MODEL, "input": "aside", "stream_id": "b"}))
            for _ in range(3):
                until(socket, "response.completed")
        assert pairs(cassette) == [(text, f"About {text}") for text in ("first", "shorter", "aside")]


def test_realtimes_replies_outside_the_conversation(serve, record, replay):
    def spoken(text):
        return [
            {"type": "response.created", "response": {"id": text}},
            {"type": "response.output_text.delta", "response_id": text, "delta": f"About {text}"},
            {"type": "response.done", "response": {"id": text, "status": "completed"}},
        ]

    slow, quick = spoken("slow"), spoken("quick")
    frames = [slow[0], quick[0], quick[1], slow[1], quick[2], slow[2]]
    server = serve(answering(2, frames))
    for block in (record, replay):
        with block() as cassette, connect(f"{server.url}/v1/realtime?model={REALTIME}") as socket:
            for text in ("slow", "quick"):
                asked = {"conversation": "none", "input": [{"role": "user", "content": text}]}
                socket.send(json.dumps({"type": "response.create", "response": asked}))
            assert [json.loads(socket.recv(timeout=10)) for _ in frames] == frames
        assert pairs(cassette) == [("slow", "About slow"), ("quick", "About quick")]
