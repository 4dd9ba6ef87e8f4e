"""Every step, through the real SDK of each API. `compat/test_script_apis.py` has Bedrock and Cohere."""

import pytest
from pydantic import BaseModel

from llmcassette import CassetteConfigError, llm_cassette
from llmcassette.script import call_tool, fail, refuse, say
from tests.script import apis
from tests.script.apis import FUNCTIONS, NOWHERE, QUESTION
from tests.script.every_api import EveryApi
from tests.support.apps import CLAUDE, GEMINI, GPT

openai = pytest.importorskip("openai", minversion="2")


class TestEveryApi(EveryApi):
    @pytest.fixture(params=[apis.Chat, apis.Responses, apis.Anthropic, apis.Gemini, apis.Ollama])
    def api(self, request):
        return request.param()


class Triage(BaseModel):
    topic: str
    urgent: bool


TRIAGE = Triage(topic="a bent wheel", urgent=True)


def test_each_parse_helper_gives_the_model(gpt, claude, path):
    gemini = apis.Gemini().client
    with llm_cassette(path, script=[say(TRIAGE, times=4), say(TRIAGE.model_dump(), times=4)]):
        chat = {"model": GPT, "messages": QUESTION, "response_format": Triage}
        assert gpt.chat.completions.parse(**chat).choices[0].message.parsed == TRIAGE
        with gpt.chat.completions.stream(**chat) as stream:
            assert stream.get_final_completion().choices[0].message.parsed == TRIAGE
        assert gpt.responses.parse(model=GPT, input="Hi", text_format=Triage).output_parsed == TRIAGE
        with gpt.responses.stream(model=GPT, input="Hi", text_format=Triage) as stream:
            assert stream.get_final_response().output_parsed == TRIAGE
        message = {"model": CLAUDE, "max_tokens": 50, "messages": QUESTION, "output_format": Triage}
        assert claude.messages.parse(**message).parsed_output == TRIAGE
        with claude.messages.stream(**message) as stream:
            assert stream.get_final_message().parsed_output == TRIAGE
        config = {"response_mime_type": "application/json", "response_schema": Triage}
        assert gemini.models.generate_content(model=GEMINI, contents="Hi", config=config).parsed == TRIAGE
        reply = apis.Ollama().client.generate(model="llama3.2:1b", prompt="Hi", format=Triage.model_json_schema())
        assert Triage.model_validate_json(reply.response) == TRIAGE


def test_json_that_a_token_limit_cut_short(gpt, path):
    with llm_cassette(path, script=[say('{"topic": "a be', finish="length")]):
        with pytest.raises(openai.LengthFinishReasonError):
            gpt.chat.completions.parse(model=GPT, messages=QUESTION, response_format=Triage)


def test_a_refusal_is_where_each_sdk_looks_for_one(gpt, claude, path):
    gemini = apis.Gemini().client
    with llm_cassette(path, script=[refuse("No.", times=4)]):
        message = gpt.chat.completions.parse(model=GPT, messages=QUESTION, response_format=Triage).choices[0].message
        assert (message.refusal, message.parsed) == ("No.", None)
        assert gpt.responses.create(model=GPT, input="Hi").output[0].content[0].refusal == "No."
        with claude.messages.stream(model=CLAUDE, max_tokens=50, messages=QUESTION) as stream:
            assert stream.get_final_message().stop_reason == "refusal"
        assert gemini.models.generate_content(model=GEMINI, contents="Hi").prompt_feedback.block_reason == "SAFETY"


def test_a_chat_stream_has_usage_only_if_asked_and_as_many_choices_as_asked(gpt, path):
    with llm_cassette(path, script=[say("one two three")]) as cassette:
        chunks = list(gpt.chat.completions.create(model=GPT, messages=QUESTION, stream=True, n=2))
    assert [chunk.choices[1].delta.content for chunk in chunks] == ["", "one", " two", " three", None]
    assert cassette.calls[0].usage is None


def test_a_gemini_stream_without_sse_is_an_array(http, path):
    with llm_cassette(path, script=[say("one two")]) as cassette:
        body = http.post(f"/v1/models/{GEMINI}:streamGenerateContent", json={"contents": []}).json()
    assert (len(body), cassette.calls[0].text) == (3, "one two")


def test_a_tool_in_a_namespace_is_called_under_it(gpt, path):
    tools = [{"type": "namespace", "name": "shop", "tools": [{"type": "function", "name": "refund"}]}]
    with llm_cassette(path, script=[call_tool("refund")]):
        assert gpt.responses.create(model=GPT, input="Hi", tools=tools).output[0].namespace == "shop"


def test_any_model_call_can_fail(gpt, path):
    with llm_cassette(path, script=[fail("auth")]), pytest.raises(openai.AuthenticationError) as raised:
        gpt.embeddings.create(model="text-embedding-3-small", input="Hi")
    assert raised.value.code == "invalid_api_key"


@pytest.mark.parametrize(
    ("step", "url", "body", "cause"),
    [
        (say("Hi"), "/v1/completions", {"prompt": "Hi"}, r"cannot write the answers of this API \(openai.completions"),
        (say("Hi"), "/v1/embeddings", {"input": "Hi"}, "cannot answer openai.embeddings, which gives no text"),
        (say("Hi", cut_after=1), "/v1/responses", {"input": "Hi"}, "is not a stream"),
        (fail("overloaded", after=1), "/v1/responses", {"input": "Hi"}, "is not a stream"),
        (say("Hi", cut_after=2), "/api/chat", {"messages": QUESTION}, "has only 2 events"),
        (call_tool("refund", "{"), "/api/chat", {"messages": QUESTION, "tools": FUNCTIONS}, "as a JSON object"),
        (call_tool("refund", check=False), "/api/generate", {"prompt": "Hi"}, "has no tool calls"),
        (call_tool("shell"), "/v1/responses", {"input": "Hi", "tools": [{"type": "shell"}]}, 'type "function"'),
        (call_tool("f"), "/v1/chat/completions", {"messages": [], "functions": [{"name": "f"}]}, 'type "function"'),
    ],
)
def test_what_an_api_cannot_express(step, url, body, cause, http, path):
    with pytest.raises(CassetteConfigError, match=cause) as raised, llm_cassette(path, script=[step]):
        http.post(NOWHERE + url, json={"model": GPT, **body})
    assert str(raised.value).startswith(f"Script step {step}: ")
