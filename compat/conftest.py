"""Switches off all that the SDKs would fetch or report by themselves, before any of them is imported."""

import json
import os
import sys

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from compat import cloud_answers
from llmcassette.base.urls import is_loopback
from llmcassette.redaction.secrets import PROVIDER_KEY_VARIABLES
from tests.support.server import Server

for name in list(os.environ):
    if name in (*PROVIDER_KEY_VARIABLES, "LLMCASSETTE_MODE") or name.startswith(("AWS_", "GOOGLE_", "LANGCHAIN_")):
        del os.environ[name]

# Stands in for both clouds' metadata servers. google-auth reads the address once, at import.
METADATA = Server()
os.environ |= {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_EC2_METADATA_SERVICE_ENDPOINT": METADATA.url,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "CLOUDSDK_CONFIG": os.devnull,
    "GCE_METADATA_HOST": f"127.0.0.1:{METADATA.port}",
    "GCE_METADATA_IP": f"127.0.0.1:{METADATA.port}",
    "HF_HUB_OFFLINE": "1",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_AUTOROUTER_PRESETS": "True",
    "LITELLM_LOCAL_BLOG_POSTS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_POLICY_TEMPLATES": "True",
    "LITELLM_MODE": "PRODUCTION",  # or it would load a developer's .env
    "MISTRAL_SDK_TELEMETRY": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}

_strays = []


def _stop_strays(event, args):
    """A new release of an SDK may bring a new download, and the backstop guards only replay."""
    if event == "socket.getaddrinfo" or (event == "socket.connect" and isinstance(args[1], tuple)):
        host = args[0] if event == "socket.getaddrinfo" else args[1][0]
        if host and not is_loopback(host.decode() if isinstance(host, bytes) else host):
            _strays.append(host)
            raise PermissionError(f"{host} is not loopback")


sys.addaudithook(_stop_strays)


@pytest.fixture(autouse=True)
def metadata():
    """Fails a test that has strayed, or has asked a metadata server."""
    METADATA.requests.clear()
    METADATA.respond = None
    yield METADATA
    assert (_strays, METADATA.requests) == ([], [])


@pytest.fixture
def server():
    running = Server()
    running.respond = cloud_answers.token_endpoint
    yield running
    running.stop()


@pytest.fixture(autouse=True)
def _cloud_apis(monkeypatch):
    monkeypatch.setattr(cloud_answers.answers, "APIS", cloud_answers.answers.APIS | cloud_answers.APIS)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "test.yaml"


@pytest.fixture(scope="session")
def private_key():
    key = rsa.generate_private_key(65537, 2048)
    encoding = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return key.private_bytes(*encoding).decode()


@pytest.fixture
def credentials(server, private_key, tmp_path):
    """The environment of the machine that records. The one that replays has none of it."""
    account = tmp_path / "account.json"
    fields = {"project_id": "shop", "client_email": "tests@shop.invalid", "token_uri": f"{server.url}/token"}
    account.write_text(json.dumps({"type": "service_account", "private_key": private_key, **fields}))
    names = ("OPENAI", "ANTHROPIC", "GEMINI", "GROQ", "CO", "MISTRAL")
    return {f"{name}_API_KEY": cloud_answers.SECRET for name in names} | {
        "AWS_ACCESS_KEY_ID": "AKIAIOSFODNN7EXAMPLE",
        "AWS_SECRET_ACCESS_KEY": cloud_answers.SECRET,
        "AWS_SESSION_TOKEN": cloud_answers.SECRET,
        "GOOGLE_APPLICATION_CREDENTIALS": str(account),
    }
