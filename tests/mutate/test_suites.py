"""`mutate` on the kinds of test that suites have. Many share a run, since each start of pytest takes a while."""

import pytest

from tests.mutate.conftest import PATIENT
from tests.sockets.servers import Realtime, SocketServer

PROSE = ["empty", "refusal", "unrelated", "truncated"]


def of_call(number, damages=PROSE):
    return [f"{number} {damage}" for damage in damages]


def test_a_miss_is_no_notice_and_a_retry_is(suite):
    suite.record("""
def agent():
    messages = [{"role": "user", "content": "Is it warm in Paris?"}]
    message = choice(["weather", {"city": "Paris"}], *messages, tools=TOOLS)["message"]
    if not message.get("tool_calls"):
        return message["content"]
    messages.append(message)
    for call in message["tool_calls"]:
        [value] = json.loads(call["function"]["arguments"]).values()
        result = client.get(f"/{call['function']['name']}/{value}").raise_for_status().json()["path"]
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
    return choice("It is warm.", *messages, tools=TOOLS)["message"]["content"]

@llm_cassette(on_unused="fail")
def test_any_reply():
    agent()

@llm_cassette
def test_the_reply():
    assert agent() == "It is warm."

@llm_cassette
def test_what_was_asked():
    agent()
    assert current_cassette().calls[1].messages[1]["tool_calls"][0].arguments == {"city": "Paris"}

@llm_cassette
def test_a_conversation():
    first = ask("Hello there.")
    choice("Goodbye now.", {"role": "assistant", "content": first}, {"role": "user", "content": "Rate my day"})

@llm_cassette
def test_a_chain():
    ask("Bonjour, le monde.", "Translate: " + ask("Hello there."))

@llm_cassette
def test_chains_side_by_side():
    texts = [(ask(f"All about {pet}.", pet), pet) for pet in ("cats", "dogs")]
    # As threads do, they reach their second steps in another order than when they were recorded.
    for text, pet in texts[:: -1 if current_cassette().mode == "record" else 1]:
        assert ask(f"Les {pet}.", f"Translate: {text}") == f"Les {pet}."

@llm_cassette
def test_a_retry():
    try:
        ask("Hello there.") or ask("Hello there.")
    except Exception:
        pass
    ask("Goodbye now.", "And then?")

@llm_cassette
def test_one_call_too_many():
    ask("Hello there.") or ask("Hello there.", "Say something")
""")
    unnoticed = suite.mutate().unnoticed
    assert unnoticed["test_any_reply"] == ["1 no-tool", "1 other-tool", "1 argument", *of_call(3)]
    assert unnoticed["test_the_reply"] == ["1 other-tool", "1 argument"]
    assert unnoticed["test_what_was_asked"] == of_call(3)
    assert unnoticed["test_a_conversation"] == unnoticed["test_a_chain"] == of_call(1) + of_call(2)
    assert unnoticed["test_chains_side_by_side"] == of_call(1) + of_call(2)
    assert unnoticed["test_a_retry"] == of_call(1)[1:] + of_call(2)
    assert unnoticed["test_one_call_too_many"] == of_call(1)[1:]


def test_judges_rates_scripts_and_what_varies(suite):
    suite.record("""
from llmcassette.evals import pass_rate, sample_scores
from llmcassette.script import recorded as from_cassette, fail, say

@llm_cassette
def test_judged():
    assert ask("PASS", f"Is this polite? {ask('Hello there.')}") == "PASS"

@llm_cassette
def test_two_rates():
    pass_rate(lambda: ask("Hello there.") == "Hello there.", n=10, concurrency=3).assert_at_least(0.5)
    pass_rate(lambda: bool(ask("Goodbye now.", "And then?")), n=10).assert_at_least(0.5)

@llm_cassette
def test_scores_of_two_steps():
    def trial():
        ask("Hello there.")
        return float(ask("Goodbye now.", "And then?") == "Goodbye now.")
    sample_scores(trial, n=5).assert_at_least(0.5)

@llm_cassette
def test_a_rate_of_chains():
    pass_rate(lambda: bool(ask("Bonjour, le monde.", "Translate: " + ask("Hello there."))), n=30).assert_at_least(0.5)

@llm_cassette(varies={"score": 0.2})
def test_a_score_varies():
    ask('{"score": 0.8, "urgent": true}')

@llm_cassette(varies={"$": "any"})
def test_a_poem():
    ask("Roses are red.")

@llm_cassette(varies={"$": "any"})
def test_all_varies():
    ask('{"urgent": true}')

@llm_cassette(script=[say("Made up."), from_cassette()])
def test_a_script():
    ask("Never said.")
    ask("Hello there.", "And then?")

@llm_cassette
def test_embeddings():
    client.post("/v1/embeddings", json={"model": "text-embedding-3-small", "input": "Hi"})
""")
    report = suite.mutate()
    assert report.counts == {
        "test_judged": (4, 4),
        "test_two_rates": (5, 8),
        "test_scores_of_two_steps": (4, 8),
        "test_a_rate_of_chains": (1, 8),
        "test_a_score_varies": (0, 1),
        "test_a_poem": (0, 1),
        "test_a_script": (0, 4),
    }
    assert report.unnoticed["test_two_rates"] == of_call(11)[1:]
    assert report.unnoticed["test_scores_of_two_steps"] == of_call(1)
    assert report.unnoticed["test_a_score_varies"] == ["1 boolean"]
    assert report.left_out == {
        ("test_judged", 1): "a recorded judge reads it, so it cannot be judged offline",
        ("test_all_varies", 1): "`varies` names all of it",
        ("test_embeddings", 1): "it has no text and no tool call, as with embeddings",
    }


def test_fixtures_classes_and_other_ways_to_run(suite):
    suite.record(
        """
import asyncio, functools, logging, subprocess, sys, unittest

@pytest.fixture(scope="session")
def once(set_up=[]):
    set_up.append(1)
    assert len(set_up) <= 2  # for the suite, and for all the damages

@pytest.fixture(scope="module")
def shared(once):
    with llm_cassette():
        return ask("Hello there.")

def test_checks_the_shared_answer(shared):
    assert shared == "Hello there."

@llm_cassette
def test_checks_only_its_own(shared):
    assert ask("Goodbye now.", "And then?") == "Goodbye now."

@pytest.fixture
def own():
    with llm_cassette():
        answer = ask("Hello there.")
        yield
        assert answer

def test_checked_in_teardown(own):
    pass

class TestInASpanningBlock:
    @pytest.fixture(scope="class", autouse=True)
    @classmethod
    def block(cls):
        with llm_cassette("spanning.yaml"):
            yield

    def test_it(self, caplog):
        assert not vars(self)
        self.answer = ask("Hello there.")
        logging.warning("once")
        assert self.answer and len(caplog.records) == 1

@llm_cassette
class Case(unittest.TestCase):
    def test_it(self):
        self.assertTrue(ask("Hello there."))

def test_two_blocks():
    with llm_cassette():
        assert ask("Hello there.") == "Hello there."
    with llm_cassette():
        assert ask("Hello there.")

@pytest.mark.asyncio
@llm_cassette
async def test_async():
    assert await asyncio.to_thread(ask, "Hello there.")

@llm_cassette
def test_a_child():
    program = "import json, os, urllib.request as u; body = {'model': 'gpt-4o-2024-08-06', 'messages': []};" + (
        "asked = u.Request(os.environ['APP_URL'] + '/v1/chat/completions', json.dumps(body).encode(),"
        "{'content-type': 'application/json'}); assert json.load(u.urlopen(asked))['choices'][0]['message']['content']")
    subprocess.run([sys.executable, "-c", program], check=True)

@llm_cassette
def test_skips_on_a_bad_answer():
    assert (answer := ask("Hello there."))
    if answer != "Hello there.":
        pytest.skip()

@llm_cassette
def test_fails_the_second_time(runs=[]):
    runs.append(ask("Hello there."))
    assert len(runs) == 1

cached = functools.cache(ask)

@llm_cassette
def test_a_cache():
    cached("Hello there.")
""",
        *("-p", "asyncio"),
    )
    report = suite.mutate("--", "-p", "asyncio", code=0)
    all_but_empty = of_call(1)[1:]
    assert report.unnoticed == {
        "test_checks_the_shared_answer": [],
        "test_checks_only_its_own": of_call(1),
        "test_checked_in_teardown": all_but_empty,
        "TestInASpanningBlock::test_it": all_but_empty,
        "Case::test_it": all_but_empty,
        "test_two_blocks": of_call(2)[1:],
        "test_async": all_but_empty,
        "test_a_child": all_but_empty,
        "test_skips_on_a_bad_answer": all_but_empty,
    }
    assert "fails when it runs again" in report.left_out["test_fails_the_second_time", 1]
    assert "perhaps because of a cache" in report.left_out["test_a_cache", 1]


@pytest.mark.skipif(not hasattr(pytest, "Subtests"), reason="pytest has subtests from release 9")
def test_a_subtest_notices_in_a_worker(suite):
    suite.record("""
@llm_cassette
def test_it(subtests):
    with subtests.test():
        assert ask("Hello there.")
""")
    assert suite.mutate("--", "-p", "xdist", "-n", "1", code=0).counts == {"test_it": (1, 4)}


@pytest.mark.parametrize("dropped", ["nothing", "LLM"])
def test_a_childs_own_cassette_is_listed_and_only_replayed(dropped, suite, server):
    suite.makepyfile(child="import llmcassette, talk\nwith llmcassette.llm_cassette(mode='record'): talk.ask('Hi.')")
    suite.record(f"""
import os, subprocess, sys

def test_a_child():
    env = {{name: value for name, value in os.environ.items() if {dropped!r} not in name}}
    subprocess.run([sys.executable, "child.py"], check=True, env=env)

@llm_cassette
def test_no_child():
    assert ask("Hello there.")
""")
    sent = len(server.requests)
    report = suite.mutate(code=0)
    assert (report.counts, len(server.requests)) == ({"test_no_child": (1, 4)}, sent)
    assert report.left_out == {
        ("test_a_child", None): "a child process replays a cassette of its own, which cannot be damaged"
    }


def test_a_migrated_suite(project, suite, cli, monkeypatch):
    monkeypatch.delenv("PYTEST_PLUGINS")
    monkeypatch.setenv("PYTEST_ADDOPTS", "-p llmcassette -p recording")
    project.makepyfile(test_app="import pytest, talk\n@pytest.mark.vcr\ndef test_it(): assert talk.ask('Hello there.')")
    assert project.run_tests("--record-mode=once").ret == 0
    settings = project.path / "pyproject.toml"
    as_it_was = settings.read_text()
    settings.write_text(f"{as_it_was}\n[tool.llmcassette]\nvcr = true\n")
    assert "run `llmcassette migrate` first" in cli("mutate", *PATIENT, code=2)
    settings.write_text(as_it_was)
    cli("migrate")
    assert suite.mutate(code=0).counts == {"test_it": (1, 4)}


def test_a_websocket(suite, monkeypatch):
    realtime = SocketServer(Realtime())
    monkeypatch.setenv("REALTIME_URL", realtime.realtime_url)
    source = """
import os
from websockets.sync.client import connect

def turn(socket, **item):
    socket.send(json.dumps({"type": "conversation.item.create", "item": item}))
    socket.send(json.dumps({"type": "response.create"}))
    while (frame := json.loads(socket.recv()))["type"] != "response.done":
        pass
    return frame["response"]["output"][0]

@llm_cassette
def test_it():
    with connect(os.environ["REALTIME_URL"]) as socket:
        call = turn(socket, type="message", role="user", content=[{"type": "input_text", "text": "The weather?"}])
        reply = turn(socket, type="function_call_output", call_id=call["call_id"], output=call["arguments"][7:-2])
    assert "Oslo" in reply["content"][0]["transcript"] or reply["content"][0]["transcript"].startswith("You")
"""
    try:
        suite.record(source)
    finally:
        realtime.stop()
    report = suite.mutate(code=0)
    assert (report.counts, report.unnoticed) == ({"test_it": (3, 4)}, {"test_it": ["2 truncated"]})
    reasons = " ".join(one["reason"] for one in report.data["left_out"])
    assert "`argument` changes what the application says next" in reasons and "cannot write `no-tool`" in reasons


def test_recorded_functions_and_this_runs_values(suite):
    suite.record("""
import uuid

@recorded
def weather(city: str) -> str:
    return f"Warm in {city}"

@recorded
def time(zone: str) -> str:
    raise NotImplementedError

def agent(tools):
    question = {"role": "user", "content": "Is it warm?"}
    message = choice(["weather", {"city": "Paris"}], question, tools=TOOLS)["message"]
    for call in message.get("tool_calls", []):
        result = tools[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
        return choice("It is warm.", question, message, {"role": "tool", "content": result})["message"]["content"]

@llm_cassette
def test_any_reply():
    agent({"weather": weather, "time": time})

@llm_cassette
def test_a_result_of_another_shape():
    agent({"weather": weather, "time": lambda zone: time(zone)["hour"]})

@llm_cassette(mask=["uuid"])
def test_a_fresh_id():
    ticket = str(uuid.uuid4())
    first = ask("I will look.", f"Close {ticket}")
    closed = ask(f"Closed {ticket}", f"You said: {first}")
    assert ticket in closed and f"You said: {first}" == current_cassette().calls[1].messages[0]["content"]
""")
    report = suite.mutate()
    assert report.unnoticed["test_any_reply"] == ["1 no-tool", "1 other-tool", "1 argument", *of_call(3)]
    assert report.counts["test_a_result_of_another_shape"] == (0, 6)
    assert report.left_out == {
        ("test_a_result_of_another_shape", 1): "`other-tool` calls a tool whose result is not recorded"
    }
    assert report.unnoticed["test_a_fresh_id"] == of_call(1)
