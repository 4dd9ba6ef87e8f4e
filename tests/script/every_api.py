"""What must hold for every API. A subclass gives the fixture `api`."""

import asyncio
import random
import re

import pytest

from llmcassette import CassetteConfigError, llm_cassette, providers
from llmcassette.script import call_tool, fail, refuse, say
from tests.script.apis import TOOLS, Seen

KINDS = ("rate_limit", "overloaded", "server_error", "context_length", "auth", "timeout", "disconnect")
# The spaces decide where a stream is cut into events, and the rest could be taken for a stream's framing.
PIECES = [*' \t\n\u2028\x85\x00"\\{}é🚲', "\r\n\r\n", "data: [DONE]", '"bytes":base64(x)', "word", "長" * 30]


def some_text(chance):
    return "".join(chance.choices(PIECES, k=chance.randrange(7)))


def some_object(chance, depth=2):
    values = [None, True, chance.randint(-(2**53), 2**53), chance.uniform(-9, 9), some_text(chance)]
    values += [some_object(chance, depth - 1), [some_object(chance, depth - 1)]] if depth else []
    return {some_text(chance): chance.choice(values) for _ in range(chance.randrange(3))}


def turns(seed):
    """Text, tool calls and a finish. The SDKs' environment has no Hypothesis."""
    yield "".join(PIECES), [("refund", {"note": "".join(PIECES)}), ("refund", {})], "stop"
    yield "", [("look_up", {"order": 7})], "stop"
    yield "", [], "length"
    chance = random.Random(seed)
    for _ in range(12):
        tools = [(chance.choice(TOOLS), some_object(chance)) for _ in range(chance.randrange(3))]
        yield some_text(chance), tools, chance.choice(["stop", "length"])


class EveryApi:
    @pytest.fixture
    def run(self, api):
        with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
            yield lambda *arguments: runner.run(api.ask(*arguments))
            runner.run(api.close())

    def test_an_answer_reads_back(self, api, run, path):
        for turn in turns(seed=type(api).__name__):
            self.check_round_trip(api, run, path, *turn)

    def check_round_trip(self, api, run, path, text, tools, finish):
        step = sum((call_tool(*tool) for tool in tools), say(text, finish, times=len(api.ways)))
        with llm_cassette(path, script=[step]) as cassette:
            for way in api.ways:
                seen, call = run(way), cassette.calls[-1]
                assert (seen.text, seen.tool_calls) == (text, tools)
                assert (call.text, [(tool.name, tool.arguments) for tool in call.tool_calls]) == (text, tools)
                assert call.finish_reason == ("tool_calls" if tools and finish == "stop" else finish)
                assert call.scripted and call.usage.input_tokens > 0 and call.usage.output_tokens > len(text) / 8

    def test_a_refusal(self, api, run, path):
        for way in api.ways:
            if api.refuses:
                with llm_cassette(path, script=[refuse("Not that one.")]) as cassette:
                    assert run(way).tool_calls == []
                assert cassette.calls[0].refusal == "Not that one."
            else:
                with pytest.raises(CassetteConfigError, match=r"refuse\('No.'\): this API has no form of refusal"):
                    with llm_cassette(path, script=[refuse("No.")]):
                        run(way)

    def test_each_failure_is_the_sdks_own_exception(self, api, run, path):
        for kind, name in zip(KINDS, f"{api.errors} {api.network_errors}".split(), strict=True):
            for way in api.ways:
                # google-genai tries a dropped connection twice on aiohttp, whatever its settings.
                times = 2 if kind == "disconnect" and "|" in name and "async" in way else 1
                with llm_cassette(path, script=[fail(kind, times=times)]), pytest.raises(Exception) as raised:
                    run(way)
                assert re.search(name, raised.typename), (kind, way)

    def test_an_error_in_the_middle_of_a_stream(self, api, run, path):
        for way in [way for way in api.ways if "stream" in way]:
            seen = Seen()
            with llm_cassette(path, script=[fail("overloaded", after=3)]) as cassette:
                if api.midway:
                    with pytest.raises(Exception) as raised:
                        run(way, seen)
                    assert (raised.typename, len(seen.events)) == (api.midway, 3)
                else:
                    assert len(run(way).events) == 4
            assert cassette.calls[0].response.status == 200
            assert providers.read_details(cassette.calls[0]).error

    def test_a_stream_that_is_cut(self, api, run, path):
        text = "one two three four five six seven"
        for way in [way for way in api.ways if "stream" in way]:
            seen = Seen()
            with llm_cassette(path, script=[say(text, cut_after=5)]) as cassette, pytest.raises(Exception) as raised:
                run(way, seen)
            assert re.search("Protocol|Connection|Payload", raised.typename)
            assert len(seen.events) == 5 and seen.text and text.startswith(seen.text + " ")
            assert (cassette.calls[0].text, cassette.calls[0].finish_reason) == (seen.text, None)
