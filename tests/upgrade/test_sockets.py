"""The model of a WebSocket is in its URL or in a frame."""

import contextlib
import json

import openai
import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from llmcassette.commands.upgrade.recorder import Trial
from llmcassette.commands.upgrade.swapping import Swap
from llmcassette.comparison.changes import Kind
from llmcassette.files import pending
from llmcassette.files.storage import pending_path
from llmcassette.recorder.session import current_session
from tests.conftest import NO_TLS
from tests.sockets import servers
from tests.support.runs import in_a_new_run

OLD, NEW = "old-2024-08-06", "newer-2025-04-14"


def client_of(server):
    http = openai.DefaultHttpxClient(verify=NO_TLS)
    return openai.OpenAI(base_url=f"http://{server.address}/v1", api_key="test", http_client=http)


def realtime(server, model):
    with client_of(server).realtime.connect(model=model) as connection:
        connection.send(servers.say("Hello"))
        connection.response.create()
        next(event for event in connection if event.type == "response.done")


def responses(server, model):
    with client_of(server).responses.connect() as connection:
        connection.response.create(model=model, input="Hello")
        next(event for event in connection if event.type == "response.completed")


def gemini_live(server, model):
    with connect(server.url + servers.LIVE_PATH) as socket:
        socket.send(json.dumps({"setup": {"model": f"models/{model}"}}))
        socket.recv()
        socket.send(json.dumps({"realtime_input": {"audioStreamEnd": True}}))
        socket.recv()


@pytest.fixture
def upgraded(path, record, monkeypatch):
    """Records a talk, has it again with the new model put in, and gives what that run found."""
    started = []

    def run(talk, handler, new_handler=None, times=1):
        paths, tried = [], []
        server = servers.SocketServer(handler, process_request=lambda _, request: paths.append(request.path))
        started.append(server)
        with record():
            talk(server, OLD)
        server.handler, server.heard[:], paths[:] = new_handler or handler, [], []
        trial = Trial(Swap(OLD, NEW), NEW, lambda one, save: (tried.append(one), save()), is_first_run=True)
        with monkeypatch.context() as patch:
            patch.setattr(current_session(), "on_report", [])  # or this suite's summary would list the .new files
            patch.setattr(current_session(), "parts", [])
            trial.take_part_in(current_session())
            for _ in range(times):
                with in_a_new_run(path, mode="missing"), contextlib.suppress(ConnectionClosed, StopIteration):
                    talk(server, OLD)
        server.stop()
        return server, repr([paths, server.heard]), tried[-1]

    yield run
    for server in started:
        server.stop()


@pytest.mark.parametrize(
    ("talk", "handler"),
    [(realtime, servers.Realtime()), (responses, servers.responses), (gemini_live, servers.gemini_live)],
)
def test_the_server_hears_of_the_new_model_only_and_the_edited_code_replays(talk, handler, upgraded, path, replay):
    server, heard, tried = upgraded(talk, handler, times=2)  # the second replays the first one's conversation
    assert tried.reused == 1
    assert (heard.count(OLD), heard.count(NEW)) == (0, 1)
    assert (len(tried.before), len(tried.after), tried.cause, tried.changes(Kind.BEHAVIOUR)) == (1, 1, None, [])
    pending.accept(pending_path(path), "")
    with replay() as cassette:
        talk(server, NEW)
    assert [call.model for call in cassette.calls] == [NEW]


def hanging_up(socket):
    socket.recv()
    socket.close(1007, "Unknown name 'speed'.")


def complaining(socket):
    socket.recv()
    socket.send(json.dumps({"type": "error", "error": {"message": "Unknown name 'speed'."}}))
    socket.close()


@pytest.mark.parametrize(
    ("talk", "handler", "rejecting"),
    [(gemini_live, servers.gemini_live, hanging_up), (realtime, servers.Realtime(), complaining)],
)
def test_a_rejected_setting_is_the_cause(talk, handler, rejecting, upgraded):
    *_, tried = upgraded(talk, handler, rejecting)
    assert tried.cause.is_rejection and "Unknown name 'speed'." in tried.cause.message
