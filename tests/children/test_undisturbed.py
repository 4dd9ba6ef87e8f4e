"""With no option, covering a child changes neither its choices nor the errors that it gets."""

import socket
import sys
import threading

from llmcassette.base.api_keys import PLACEHOLDER
from tests.children.programs import CHAT, connect, curl, output, question, read_until

SUBPROCESSES = None


def test_a_scripts_default_base_url_applies(replay, monkeypatch):
    monkeypatch.setenv("GROQ_BASE_URL", "https://gateway.invalid")
    with replay():
        own, chosen = output(["sh", "-c", "echo ${OPENAI_BASE_URL:-mine}${OLLAMA_HOST:-} $GROQ_BASE_URL"]).split()
    assert (own, chosen[:17]) == ("mine", "http://127.0.0.1:")


def test_an_environment_of_its_own_gets_keys_only_if_it_has_none_and_there_is_a_recording(server, record, replay):
    show = ["/bin/sh", "-c", 'echo "$OPENAI_API_KEY,$ANTHROPIC_API_KEY,$MINE"']
    with replay(placeholder_env="MINE"):
        assert output(show, env={}) == f",,{PLACEHOLDER}"
    with record():
        output(curl(server.url))
    with replay(on_unused="ignore"):
        assert output(show, env={"ANTHROPIC_API_KEY": "own"}) == ",own,"
        assert output(show, env={}) == output(show) == f"{PLACEHOLDER},{PLACEHOLDER},"


REFUSED_IN_PYTHON = """
import asyncio, json, sys, urllib.request, aiohttp, httpx
url, body = sys.argv[1], json.loads(sys.argv[2])
request = urllib.request.Request(url, sys.argv[2].encode(), {"content-type": "application/json"})

async def with_aiohttp():
    async with aiohttp.request("POST", url, json=body):
        pass

for post in (
    lambda: httpx.post(url, json=body),
    lambda: asyncio.run(httpx.AsyncClient().post(url, json=body)),
    lambda: urllib.request.urlopen(request),
    lambda: asyncio.run(with_aiohttp()),
):
    try:
        post()
    except Exception as error:
        print(type(error).__name__, "refused" in str(error))
"""
REFUSED_IN_NODE = """
fetch(process.argv[1], { method: "POST", body: process.argv[2], headers: { "content-type": "application/json" } })
  .catch((error) => console.log(error.cause.code))
"""


def test_a_closed_port_gives_the_clients_usual_error_even_through_the_parent(record, replay):
    expected = ["ConnectError True"] * 2 + ["URLError True", "ClientConnectorError True"]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unused.getsockname()[1]}{CHAT}"
        for block, body in ((replay, '{"text": "no model call"}'), (record, question()), (replay, question())):
            with block():
                assert output([sys.executable, "-c", REFUSED_IN_PYTHON, url, body]).splitlines() == expected
                assert output(["node", "-e", REFUSED_IN_NODE, url, body]) == "ECONNREFUSED"


def test_an_early_answer_and_its_trailers_reach_the_child(replay):
    answer = b"HTTP/1.1 413 Too Large\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nno\r\n0\r\nLimit: 1\r\n\r\n"

    def answer_early():
        with listener.accept()[0] as far:
            read_until(far, b"\r\n\r\n")
            far.sendall(answer)
            read_until(far)

    with socket.create_server(("127.0.0.1", 0)) as listener, replay() as cassette, connect(cassette.env) as child:
        threading.Thread(target=answer_early, daemon=True).start()
        target = f"http://127.0.0.1:{listener.getsockname()[1]}/upload"
        child.sendall(f"PUT {target} HTTP/1.1\r\nHost: x\r\nContent-Length: 999\r\n\r\nthe start".encode())
        assert read_until(child, b"Limit: 1\r\n\r\n") == answer
