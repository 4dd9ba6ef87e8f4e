"""Each SDK endpoint that takes a model, and each SDK WebSocket, is known to llmcassette, or is left out on purpose."""

import ast
import re
from importlib.util import find_spec
from pathlib import Path

import botocore.session
import pytest

from llmcassette import providers
from llmcassette.base.exchange import Request

# Each generated SDK's package, and what its base URL adds before a path.
SDKS = {
    "openai.resources": "/v1/",
    "anthropic.resources": "/",
    "groq.resources": "/",
    "google.genai._gaos": "/",
    "mistralai.client": "/",
    "cohere": "/",
    "ollama": "/",
}
LEFT_OUT = {
    "deprecated": r"/assistants|/threads/",
    "the answers come over a WebSocket or a two-way stream": r"/realtime/|bidirectional",
    "manages models, voices or settings": r"/fine_tuning/|/api/(pull|push|create|show)|/voices|/organizations?/",
    "the model is what the prompt is rewritten for": r"/optimize-prompt",
}
# Each SDK that opens WebSockets, what its base URL adds, and how its source spells their paths.
SOCKETS = {
    "openai.resources": ("/v1/", r'merge_raw_path = [^=]*?"(/\w[^"]*)"'),
    "google.genai": ("/", r"""['"](?:\{base_url\})?(/ws/[^'"?]+|\w+/live)['"?]"""),
    "mistralai.extra.realtime": ("/", r'"(/v\d/[^"]*realtime)"'),
}


def sources(package):
    files = Path(find_spec(package).origin).parent.rglob("*.py")
    return (file.read_text(encoding="utf-8") for file in files if "tests" not in file.parts[-4:])


def posts_with_a_model(package):
    for source in sources(package):
        for function in ast.walk(ast.parse(source if re.search(r"_post\(|.POST.,", source) else "")):
            if isinstance(function, ast.FunctionDef) and "model" in [
                one.arg for one in function.args.args + function.args.kwonlyargs
            ]:
                code = ast.unparse(function.body[-1:] if package.endswith("resources") else function)
                if re.search(r"_post\(|'POST'", code):
                    yield from re.findall(r"(?:\(|path=|'POST', )f?'(/[\w{][^' ]*|v\d/[^' ]+)'", code)


def bedrock_posts_with_a_model(service):
    model = botocore.session.get_session().get_service_model(service)
    for operation in map(model.operation_model, model.operation_names):
        if any(re.search("(?i)model(Id)?$", name) for name in getattr(operation.input_shape, "members", ())):
            yield operation.http["requestUri"]


def is_accounted_for(path):
    url = "http://127.0.0.1:9" + re.sub(r"\{.*?\}", "x", path.replace("{api_version}", "v1"))
    return (
        providers.has_model_path(url)
        or providers.picks_a_model(Request("POST", url, body={}))
        or any(re.search(pattern, url) for pattern in LEFT_OUT.values())
    )


@pytest.mark.parametrize("package", SDKS)
def test_an_sdks_endpoints(package):
    paths = {SDKS[package] + path.lstrip("/") for path in posts_with_a_model(package)}
    assert paths and {path for path in paths if not is_accounted_for(path)} == set()


@pytest.mark.parametrize("service", ["bedrock-runtime", "bedrock-agent-runtime"])
def test_bedrocks_endpoints(service):
    paths = set(bedrock_posts_with_a_model(service))
    assert paths and {path for path in paths if not is_accounted_for(path)} == set()


@pytest.mark.parametrize("package", SOCKETS)
def test_an_sdks_sockets(package):
    base, spelling = SOCKETS[package]
    paths = {base + path.lstrip("/") for source in sources(package) for path in re.findall(spelling, source)}
    # The SDK of Gemini picks one of two methods, and both start like this.
    urls = {re.sub(r"\{.*?\}", "x", path.replace("{method}", "BidiGenerateContent")) for path in paths}
    assert urls and {url for url in urls if not providers.socket_at(f"ws://127.0.0.1:9{url}")} == set()


@pytest.mark.parametrize("package", SDKS)
def test_no_other_sdk_opens_sockets(package):
    is_listed = any(one.split(".")[0] == package.split(".")[0] for one in SOCKETS)
    assert is_listed or not any(re.search(r"(import|from) websockets|ws_connect", one) for one in sources(package))
