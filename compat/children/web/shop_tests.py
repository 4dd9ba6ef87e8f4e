"""A user's tests of `shop`. They are copied into a project of their own."""

import os
import socket
import subprocess
import sys

import httpx
import pytest

from llmcassette import child_env, llm_cassette


@pytest.fixture(scope="session")
def shop():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-m", "uvicorn", "shop:app", "--fd", str(listener.fileno())]
        server = subprocess.Popen(command, env=os.environ | child_env(), pass_fds=[listener.fileno()])
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        server.terminate()
        server.wait()


@pytest.mark.parametrize("text", ["refund", "delivery", "invoice", "address"])
@llm_cassette
def test_chat(shop, text):
    assert httpx.post(f"{shop}/chat", json={"text": text}, timeout=60).text == f'"About the {text}."'
