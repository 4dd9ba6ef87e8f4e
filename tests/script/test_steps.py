"""Which call takes which step, and the errors of a script that is wrong."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest
from websockets.sync.client import connect

from llmcassette import CassetteConfigError, CassetteError, CassetteMiss, script
from llmcassette.script import call_tool, fail, recorded, refuse, say
from tests.support.apps import GPT, ask, user

ORDER = {"type": "object", "properties": {"order": {"type": "integer"}}, "required": ["order"]}
TOOLS = {"tools": [{"type": "function", "function": {"name": "refund", "parameters": ORDER}}]}
FORMAT = {"response_format": {"type": "json_schema", "json_schema": {"name": "order", "schema": ORDER}}}


def test_the_package_exports_the_five_steps():
    assert script.__all__ == ["call_tool", "fail", "recorded", "refuse", "say"]


def test_the_writers_are_imported_only_for_a_script():
    code = (
        "import sys, llmcassette.api.block, llmcassette.script.lost_faults\n"
        "assert not {'llmcassette.providers.writers', 'jsonschema'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_call_takes_the_first_unused_step_that_fits(gpt, replay):
    steps = [
        say("bicycle", when="wheel"),
        say("small", when=lambda call: call.model == "mini"),
        say("never", times=0),
        say("any", times=2),
        say("last"),
    ]
    for _ in range(2):  # a step keeps nothing from one block to the next
        with replay(script=steps):
            answers = [ask(gpt), ask(gpt, model="mini"), ask(gpt, "A bent wheel"), ask(gpt, "wheel"), ask(gpt)]
        assert answers == ["any", "small", "bicycle", "any", "last"]


def test_when_looks_at_the_last_message_only(gpt, replay):
    with replay(script=[say("first", when="wheel"), say("second")]):
        reply = gpt.chat.completions.create(model=GPT, messages=user("wheel") + user("saddle"))
        assert (reply.choices[0].message.content, ask(gpt, "wheel")) == ("second", "first")


def test_threads_take_each_step_once(gpt, replay):
    with replay(script=[say(str(number)) for number in range(12)]), ThreadPoolExecutor(4) as pool:
        assert sorted(map(int, pool.map(lambda _: ask(gpt), range(12)))) == list(range(12))


def test_an_answer_passes_over_calls_that_want_no_text(gpt, http, server, record):
    with record(script=[say("Found.")]) as cassette:
        http.post("/v1/embeddings", json={"model": "text-embedding-3-small", "input": ["Hi"]})
        assert ask(gpt) == "Found."
    assert ([call.scripted for call in cassette.calls], len(server.requests)) == ([False, True], 1)


def test_values_become_json(gpt, replay):
    with replay(script=[say({"on": date(2020, 1, 2), "in": ["Tromsø"]})]):
        assert ask(gpt) == '{"on": "2020-01-02", "in": ["Tromsø"]}'


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fail("busy"), "fail('busy'): 'busy' is no kind of failure. The kinds are rate_limit, "),
        (lambda: fail("timeout", times=-1), "fail('timeout', times=-1): times takes a whole number"),
        (lambda: fail("timeout", after=-1), "fail('timeout', after=-1): after takes a number of events"),
        (lambda: fail("auth", after=1), "a key is checked before a stream starts"),
        (lambda: recorded(times=True), "recorded(times=True): times takes"),
        (lambda: recorded(cut_after=1.5), "cut_after takes a number of events"),
        (lambda: recorded(delay=float("nan")), "delay takes a number of seconds"),
        (lambda: recorded(when=3), "when takes text or a function"),
        (lambda: say("Hi", check="no"), "check takes True or False"),
        (lambda: say("Hi", time=2), "say('Hi', time=2): there is no option 'time'"),
        (lambda: say("Hi", "cut"), "say('Hi', finish='cut'): finish takes"),
        (lambda: say(None), "the answer is text, a dict"),
        (lambda: say({"a": object()}), "cannot be written as JSON"),
        (lambda: call_tool(print), "call_tool(print): the first argument is the tool's name"),
        (lambda: call_tool("refund", [7]), "the arguments are a dict"),
        (lambda: refuse(""), "the reason is text"),
        (lambda: say("Hi") + fail("auth"), "say('Hi') + fail('auth'): only say(...) and call_tool(...) add up"),
        (lambda: say("Hi") + "there", "only say(...) and call_tool(...) add up"),
        (lambda: say("Hi", times=2) + call_tool("f", times=3), "times holds for the whole turn"),
    ],
)
def test_a_bad_step_is_named_with_its_cause(make, message):
    with pytest.raises(CassetteConfigError, match=re.escape(message)):
        make()


def test_a_script_holds_only_steps(replay):
    with pytest.raises(CassetteConfigError, match="Script step 2 is 'Hi', which is not a step"):
        with replay(script=[say("Hi"), "Hi"]):
            pytest.fail("the block opened")


def test_a_when_function_that_raises(gpt, replay):
    with pytest.raises(CassetteConfigError, match="its `when` function raised IndexError"):
        with replay(script=[say("Hi", when=lambda call: call.messages[5])]):
            ask(gpt)


@pytest.mark.parametrize(
    ("make", "values", "asked", "cause"),
    [
        (call_tool, ["cancel", {}], TOOLS, "offers no tool 'cancel'. It offers refund"),
        (call_tool, ["refund", {"order": "7"}], TOOLS, "order: '7' is not of type 'integer'"),
        (call_tool, ["refund", '{"order": '], TOOLS, "are not a JSON object"),
        (say, [{"id": 7}], FORMAT, "'order' is a required property"),
        (say, [{"id": 7}, "length"], FORMAT, "'order' is a required property"),
        (say, ["Sure!"], FORMAT, "the answer is not JSON"),
        (say, [{}], {"response_format": {"type": "json_schema", "schema": {"$ref": "#/no"}}}, "does not contain"),
    ],
)
def test_a_step_must_meet_the_request_unless_it_says_otherwise(make, values, asked, cause, gpt, replay):
    with pytest.raises(CassetteConfigError, match=re.escape(cause) + r"(?s:.*)add check=False"):
        with replay(script=[make(*values)]):
            ask(gpt, **asked)
    with replay(script=[make(*values, check=False)]) as cassette:
        ask(gpt, **asked)
    assert cassette.calls[0].text or cassette.calls[0].tool_calls


def test_steps_that_are_left_fail_the_block(gpt, replay):
    with pytest.raises(CassetteError) as raised, replay(script=[say("Hi", times=3), fail("auth")]):
        ask(gpt)
    assert "2 steps of its script unused:\n  say('Hi', times=3), used 1 of 3 times\n  fail('auth')" in str(raised.value)


def test_steps_that_are_left_do_not_hide_the_tests_own_failure(replay):
    with pytest.raises(KeyError), replay(script=[say("Hi")]):
        raise KeyError


@pytest.mark.parametrize(
    ("step", "notes"),
    [
        (say("Hi", times=0), ["The script is used up. Each retry by an SDK takes a step too."]),
        (say("Hi", when="wheel"), ["No step of the script fits this call:\n  say('Hi', when='wheel')"]),
        (recorded(), []),
    ],
)
def test_a_miss_says_why_the_script_did_not_answer(step, notes, gpt, replay):
    with pytest.raises(CassetteMiss) as raised, replay(script=[step]):
        ask(gpt)
    assert getattr(raised.value, "__notes__", []) == notes


def test_a_websocket_that_misses_says_that_steps_do_not_answer_it(replay, server):
    with pytest.raises(CassetteMiss) as miss, replay(script=[fail("disconnect")]):
        connect(f"ws://127.0.0.1:{server.port}/v1/realtime?model=gpt-realtime-2025-08-28")
    assert miss.value.__notes__ == ["The steps of a script do not answer a WebSocket."]


def test_a_set_is_no_script(replay):
    with pytest.raises(CassetteConfigError, match="a set has no order"):
        replay(script=frozenset())


def test_a_tool_call_may_have_empty_text_for_arguments(gpt, replay):
    with replay(script=[call_tool("refund", "", check=False)]):
        reply = gpt.chat.completions.create(model=GPT, messages=[{"role": "user", "content": "Hi"}], **TOOLS)
    assert reply.choices[0].message.tool_calls[0].function.arguments == ""
