"""Where an answer repeats a masked value, replay gives this run's."""

import json
import subprocess
import sys
from itertools import pairwise
from uuid import uuid4

import pytest
from hypothesis import given
from hypothesis import strategies as st
from websockets.sync.client import connect

from llmcassette import CassetteDrift, providers, recorded
from llmcassette.base.calls import ToolCall, Usage
from llmcassette.base.exchange import Exchange, Request, Response
from llmcassette.base.options import parse_options
from llmcassette.base.streams import Stream
from llmcassette.matching.masks import Masker
from llmcassette.matching.repeats import is_distinctive
from llmcassette.matching.values import RunValues
from llmcassette.providers.writers import Reply as Written
from llmcassette.providers.writers import write_answer
from tests.sockets.servers import Realtime, SocketServer, say, until
from tests.support.answers import SSE, Tool, chat_chunks, sse
from tests.support.apps import CLAUDE, GPT, ask, stream, user
from tests.support.server import Reply

A, B, C, D = (f"{letter * 8}-1111-4111-8111-{letter * 12}" for letter in "abcd")
RUN, ORDER = r"re:run-\d+", r"re:(?<=order )\w+"
PYTEST_FOLDER = "/tmp/pytest-of-ann/pytest-1/test_a0"
WINDOWS_FOLDER = r"C:\Users\bo\AppData\Local\Temp\pytest-of-bo\pytest-22\test_a0"


def chat(text):
    return Request("POST", "http://localhost/v1/chat/completions", body={"model": GPT, "messages": user(text)})


def played(mask, stored, sent):
    values = RunValues(Masker(parse_options({"mask": mask}, "the test")))
    return values.put_into(stored, values.pair(stored.request, sent), sent)


def answer_to(mask, recorded_prompt, prompt, answer):
    stored = Exchange(chat(recorded_prompt), Response(200, body={"choices": [{"message": {"content": answer}}]}))
    return providers.read_call(played(mask, stored, chat(prompt))).text


# The mask, the recorded prompt, this run's, the recorded answer, and what it becomes.
REPLACED = {
    "each of two": ("uuid", f"{A} {B}", f"{C} {D}", f"{B}, then {A}.", f"{D}, then {C}."),
    "two that changed places": ("uuid", f"{A} {B}", f"{B} {A}", f"{A} before {B}", f"{B} before {A}"),
    "a UUID in other spellings": (
        "uuid",
        A,
        B,
        f"{A.upper()} {A.replace('-', '')} ticket_{A}.pdf",
        f"{B.upper()} {B.replace('-', '')} ticket_{B}.pdf",
    ),
    "a UUID with no letters": ("uuid", A, (digits := A.replace("a", "2")), A, digits),
    "only the pair that is one to one": ("uuid", f"{A} {A} {B}", f"{C} {B} {D}", f"{A} {B}", f"{A} {D}"),
    "the whole token, and no longer one": (
        RUN,
        "run-12",
        "run-7",
        "run-12 run-123 (run-12).",
        "run-7 run-123 (run-7).",
    ),
    "a longer token of the prompt": (RUN, "log_run-12", "log_run-7", "log_run-12 x_run-12", "log_run-7 x_run-12"),
    "with no space around it": (RUN, "run-12", "run-7", "已关闭run-12了", "已关闭run-7了"),
    "where the mask would not find it": (ORDER, "order 84213", "order 5", "No. 84213", "No. 5"),
    "days that follow each other": (
        "timestamp",
        "2024-05-01 to 2024-05-02",
        "2024-05-02 to 2024-05-03",
        "2024-05-01 and 2024-05-02T09:00",
        "2024-05-02 and 2024-05-03T09:00",
    ),
    "a date, as it was spelled": ("timestamp", "2024-05-01", "2025-06-07", "2024-05-01, 1 May", "2025-06-07, 1 May"),
    "another file of the folder": (
        "tmp_path",
        f"{PYTEST_FOLDER}/in.txt",
        "/tmp/pytest-of-bo/pytest-22/test_a0/in.txt",
        f"{PYTEST_FOLDER}/out.txt is in /tmp",
        "/tmp/pytest-of-bo/pytest-22/test_a0/out.txt is in /tmp",
    ),
    "JSON stays JSON": (
        "tmp_path",
        f"{PYTEST_FOLDER}/in.txt",
        rf"{WINDOWS_FOLDER}\in.txt",
        f"Reading {PYTEST_FOLDER}/in.txt: " + json.dumps({"path": f"{PYTEST_FOLDER}/in.txt"}),
        rf"Reading {WINDOWS_FOLDER}\in.txt: " + json.dumps({"path": rf"{WINDOWS_FOLDER}\in.txt"}),
    ),
    "out of JSON": (
        "tmp_path",
        json.dumps({"folder": WINDOWS_FOLDER}),
        json.dumps({"folder": PYTEST_FOLDER}),
        f"{WINDOWS_FOLDER} " + json.dumps([WINDOWS_FOLDER]),
        f"{PYTEST_FOLDER} " + json.dumps([PYTEST_FOLDER]),
    ),
    "at the start of a sentence": (RUN, "run-12", "run-7", "Run-12 or RUN-12", "Run-7 or RUN-7"),
    "a letter and a digit": (r"re:[A-Z]\d+", "Book A7", "Book B12", "A7 is yours, not A70", "B12 is yours, not A70"),
    "four digits": (r"re:\d+", "Find 4821", "Find 77", "4821 has shipped", "77 has shipped"),
    "a short one, where it is named": (
        ORDER,
        "Is order 2 due in 2 days?",
        "Is order 3 due in 2 days?",
        'Order #2 (order no. 2) takes 2 or 3 days, reorder 2 {"orderId":2,"user_id":2,"orders":2,"id":2}',
        'Order #3 (order no. 3) takes 2 or 3 days, reorder 2 {"orderId":3,"user_id":2,"orders":2,"id":2}',
    ),
    "three digits, as any id": (
        r"re:\d+",
        "Close 482",
        "Close 913",
        '#482 cost 482, paid: 482 {"ticket_id": "482"}',
        '#913 cost 482, paid: 482 {"ticket_id": "913"}',
    ),
    "among escaped letters": (
        "uuid",
        A,
        B,
        json.dumps({"note": f"工单{A}\u2014{A}\xa0{A}"}),
        json.dumps({"note": f"工单{B}\u2014{B}\xa0{B}"}),
    ),
    "with escaped letters": (r"re:\w+-\d+", "Zoë-12", "Noël-7", json.dumps(["Zoë-12"]), '["Noël-7"]'),
    "in a row of values": (RUN, "run-12", "run-7", "run-12,3,open", "run-7,3,open"),
    "in a list of numbers": (ORDER, "order 84213", "order 5", '{"ids":[84213,12]}', '{"ids":[5,12]}'),
    "after an escape": (RUN, "run-12", "run-7", json.dumps({"a": "x\nrun-12"}), json.dumps({"a": "x\nrun-7"})),
}
KEPT = {
    "one for two": ("uuid", f"{A} {B}", f"{C} {C}", f"{A} only"),
    "two for one": ("uuid", f"{A} {A}", f"{B} {C}", A),
    "one that is also unchanged": ("uuid", f"{A} {A}", f"{A} {B}", A),
    "a short number": (r"re:\d+", "room 3", "room 7", "It takes 3 steps."),
    "a short number after a word that names nothing": (r"re:\d+", "Come in 3", "Come in 7", "It ends in 3 days."),
    "a short number that starts a longer one": (ORDER, "order 2", "order 3", "Order 2,000 or order 2.5 or order 20"),
    "a year": (ORDER, "order 2024", "order 4821", "Since 2024."),
    "after an escaped letter": (RUN, "run-12", "run-7", json.dumps(["árun-12"])),
    "a word": (ORDER, "order open", "order closed", "Please open the box."),
    "a time of day": ("timestamp", "The time is 10:30", "The time is 11:45", "We close at 10:30."),
    "a part of a token": (RUN, "run-12", "run-7", "rerun-12 run-12a run-12-b run-12.5 run-12_x pre-run-12 árun-12"),
    "a part of a number": (ORDER, "order 84213", "order 55555", "0.84213 184213 84213.50 84213,50"),
    "a part of an address": (r"re:\w+@ex\.com", "a1@ex.com", "b2@ex.com", "a1@ex.com.au"),
    "one that also means something else": (ORDER, "order 84213, zip 84213", "order 55555, zip 84213", "Zip 84213"),
    "tomorrow, which is today by now": ("timestamp", "2024-05-01", "2024-05-02", "2024-05-01 to 2024-05-02"),
    "a number that would break JSON": (ORDER, "order 84213", "order 0a213", '{"order": 84213}'),
}


@pytest.mark.parametrize(("mask", "was", "now", "answer", "expected"), REPLACED.values(), ids=REPLACED)
def test_replaced(mask, was, now, answer, expected):
    assert answer_to(mask, was, now, answer) == expected


@pytest.mark.parametrize(("mask", "was", "now", "answer"), KEPT.values(), ids=KEPT)
def test_kept(mask, was, now, answer):
    assert answer_to(mask, was, now, answer) == answer


def test_which_values_an_answer_cannot_hold_by_chance():
    assert all(map(is_distinctive, ["4821", "#482", "T-7", "A7", "a1b2", "job-xkqz", "Ann Lee", "xKqzPa", "fedcabba"]))
    assert not any(map(is_distinctive, ["2024", "#1", "9.99", "10:30", "1500", "3rd", "e-mail", "approved", "Will"]))


@given(st.lists(st.sampled_from([0, 1]), min_size=80, max_size=80), st.sets(st.integers(1, 39)))
def test_a_stream_may_be_cut_anywhere_and_its_answers_may_interleave(turns, cuts):
    text = "run-12 is not run-123, and is run-12 too"
    edges = [0, *sorted(cuts), len(text)]
    waiting = [[text[start:end] for start, end in pairwise(edges)] for _ in range(2)]
    events = [
        {"choices": [{"index": index, "delta": {"content": waiting[index].pop(0)}}]}
        for index in [*turns, *[0, 1] * len(edges)]
        if waiting[index]
    ]
    body = Stream.split("sse", b"".join(sse(*events, "[DONE]")))
    new = played(RUN, Exchange(chat("run-12"), Response(200, body=body)), chat("run-4567")).response.body
    for index in (0, 1):
        choices = [event["choices"][0] for event in new.payloads()]
        joined = "".join(one["delta"]["content"] for one in choices if one["index"] == index)
        assert joined == "run-4567 is not run-123, and is run-4567 too"
    assert len(new.events) == len(body.events)


ASKED = {
    "/v1/chat/completions": lambda text: {"messages": user(text)},
    "/v1/responses": lambda text: {"input": text},
    "/v1/messages": lambda text: {"messages": user(text)},
    "/v1beta/models/m:generateContent": lambda text: {"contents": [{"parts": [{"text": text}]}]},
    "/model/m/converse": lambda text: {"messages": user([{"text": text}])},
    "/model/anthropic.m/invoke": lambda text: {"anthropic_version": "v", "messages": user(text)},
    "/v2/chat": lambda text: {"messages": user(text)},
    "/api/chat": lambda text: {"messages": user(text)},
}
STREAMED = {":generateContent": ":streamGenerateContent?alt=sse", "converse": "converse-stream"}
STREAMED["invoke"] = "invoke-with-response-stream"


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize("path", ASKED)
def test_every_api(path, streams):
    was, now = "March 4, 2021", "November 12, 2022"  # writers cut a stream at its spaces
    url = f"http://localhost{path}"
    for plain, streamed in STREAMED.items() if streams else ():
        url = url.replace(plain, streamed)
    old, new = (Request("POST", url, body={"model": "m", "stream": streams, **ASKED[path](one)}) for one in (was, now))
    said = {
        "text": f"Due {was}.",
        "tool_calls": [ToolCall(name="f", arguments={"day": was}, id="1")],
        "finish": "tool_calls",
    }
    reply = Written(request=old, call=providers.as_model_call(old), user_agent="", id="1", usage=Usage(), **said)
    response = write_answer(reply)
    before = repr(response)
    call = providers.read_call(played("timestamp", Exchange(old, response), new))
    assert (call.text, call.tool_calls[0].arguments) == (f"Due {now}.", {"day": now})
    assert was not in repr(call.response)
    assert isinstance(response.body, Stream) == streams
    assert repr(response) == before


def close_ticket(gpt, prompt):
    """An agent's two turns. It gives the tool's arguments, and the last answer."""
    messages = user(prompt)
    message = gpt.chat.completions.create(model=GPT, messages=messages).choices[0].message
    arguments = json.loads(message.tool_calls[0].function.arguments)
    messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": f"Did {arguments}"}]
    return arguments, gpt.chat.completions.create(model=GPT, messages=messages).choices[0].message.content


@pytest.mark.parametrize(
    ("mask", "was", "now"), [("uuid", A, B), (RUN, "run-1", "run-22"), (ORDER, "84213", "9900117")]
)
def test_an_agent_acts_on_this_runs_value_and_the_file_stays(mask, was, now, server, gpt, record, replay, path):
    server.say(Tool("close", {"id": was}), f"Closed {was}.")
    with record(mask=mask):
        close_ticket(gpt, f"Close order {was}")
    before = path.read_bytes()
    for mode in ("replay", "missing"):
        with replay(mask=mask, mode=mode) as cassette:
            assert close_ticket(gpt, f"Close order {now}") == ({"id": now}, f"Closed {now}.")
        assert (cassette.calls[0].tool_calls[0].arguments, cassette.calls[1].text) == ({"id": now}, f"Closed {now}.")
        assert was not in repr([call.messages for call in cassette.calls])
        assert (path.read_bytes(), len(server.requests)) == (before, 2)


@pytest.mark.parametrize(("mask", "ids"), [("uuid", (A, B, C)), (ORDER, ("84213", "9900117", "55501"))])
def test_a_call_that_mode_missing_adds_replays_with_the_others(mask, ids, server, gpt, record, replay, path):
    first, second, third = ids
    server.say(Tool("close", {"id": first}), f"Closed {second}.")
    with record(mask=mask):
        ask(gpt, f"Close order {first}")
    with replay(mask=mask, mode="missing"):
        assert close_ticket(gpt, f"Close order {second}") == ({"id": second}, f"Closed {second}.")
    assert first.encode() not in server.requests[1].content
    assert second not in path.read_text()
    with replay(mask=mask):
        assert close_ticket(gpt, f"Close order {third}") == ({"id": third}, f"Closed {third}.")


@pytest.mark.parametrize(("mask", "ids"), [("uuid", (A, B, C)), (ORDER, ("84213", "9900117", "55501"))])
def test_the_same_answer_about_another_value_is_no_change(mask, ids, server, gpt, record, path, tmp_path, cli):
    def run(mode, asked, closed):
        server.say(Tool("close", {"id": closed}), f"Closed {closed}.")
        with record(mask=mask, mode=mode):
            close_ticket(gpt, f"Close order {asked}")

    first, second, other = ids
    run("record", first, first)
    (old := tmp_path / "old.yaml").write_bytes(path.read_bytes())
    for mode in ("verify", "record"):
        run(mode, second, second)
        assert path.read_bytes() == old.read_bytes()
    with pytest.raises(CassetteDrift, match=other):
        run("verify", second, other)
    path.unlink()
    run("record", second, second)
    assert second in path.read_text()
    cli("diff", old, path, "--fail-on", "behaviour,request,wording")


def test_a_short_id_in_arguments_that_the_next_turn_sends_back(server, claude, record, replay):
    def talk(order):
        messages = user(f"Close order {order}")
        call = claude.messages.create(model=CLAUDE, max_tokens=9, messages=messages).content[-1]
        result = {"type": "tool_result", "tool_use_id": call.id, "content": json.dumps(call.input)}
        messages += [{"role": "assistant", "content": [call]}, *user([result])]
        return call.input, claude.messages.create(model=CLAUDE, max_tokens=9, messages=messages).content[0].text

    server.say(Tool("close", {"order_id": 2, "days": 2}), "Order 2 closes in 2 days.")
    with record(mask=ORDER):
        talk(2)
    with replay(mask=ORDER):
        assert talk(31) == ({"order_id": 31, "days": 2}, "Order 31 closes in 2 days.")


def test_what_a_failed_run_paid_for_is_reused_with_this_runs_value(server, gpt, replay):
    server.say(f"Closed {A}.")
    with pytest.raises(ZeroDivisionError), replay(mask="uuid", mode="missing"):
        ask(gpt, A), 1 / 0
    for mode, ticket in (("missing", B), ("replay", C)):
        with replay(mask="uuid", mode=mode):
            assert ask(gpt, ticket) == f"Closed {ticket}."
    assert len(server.requests) == 1


def test_a_later_answer_gets_a_value_that_only_an_earlier_request_held(server, gpt, record, replay):
    server.say("Noted.", f"It was {A}.")
    with record(mask="uuid"):
        ask(gpt, f"Remember {A}"), ask(gpt, "What was it?")
    with replay(mask="uuid"):
        assert [ask(gpt, f"Remember {B}"), ask(gpt, "What was it?")] == ["Noted.", f"It was {B}."]


def test_a_later_request_that_means_something_else_by_the_old_value_keeps_it(server, gpt, record, replay):
    server.say("Noted.", "Zip 84213 is in Utah.", "It was 84213.")
    questions = ["Where is zip 84213?", "Which was it?"]
    with record(mask=ORDER):
        for text in ("Remember order 84213", *questions):
            ask(gpt, text)
    with replay(mask=ORDER):
        ask(gpt, "Remember order 55555")
        assert [ask(gpt, text) for text in questions] == ["Zip 84213 is in Utah.", "It was 55555."]


def test_each_use_of_one_recording_has_its_own_value(server, gpt, record, replay):
    server.script(
        Reply(sse(*chat_chunks(GPT, ["Closed ", A[:5], A[5:30], A[30:] + "."])), headers={"content-type": SSE})
    )
    with record(mask="uuid"):
        list(stream(gpt, A))
    with replay(mask="uuid", repeat=True) as cassette:
        answers = ["".join(stream(gpt, ticket)) for ticket in (B, A, C)]
    assert answers == [call.text for call in cassette.calls] == [f"Closed {ticket}." for ticket in (B, A, C)]


def test_an_ignored_value_pairs_with_nothing(server, gpt, record, replay):
    server.say(f"Closed {A}.")
    with record(mask="uuid"):
        ask(gpt, A)
    with replay(mask="uuid", ignore="messages"):
        assert ask(gpt, f"Leave {B} open") == f"Closed {A}."


def test_signed_thinking_stays_as_the_provider_would_accept_it(server, claude, record, replay):
    def talk(ticket):
        first = claude.messages.create(model=CLAUDE, max_tokens=9, messages=user(ticket))
        messages = [*user(ticket), {"role": "assistant", "content": first.content}, *user("Again")]
        second = claude.messages.create(model=CLAUDE, max_tokens=9, messages=messages)
        return first.content[0].thinking, first.content[1].text, second.content[0].text

    server.script(
        Reply({"content": [{"type": "thinking", "thinking": A, "signature": "s"}, {"type": "text", "text": A}]})
    )
    server.say(A)
    with record(mask="uuid"):
        talk(A)
    with replay(mask="uuid"):
        assert talk(B) == (A, B, B)


def test_other_http_has_them_in_headers_keys_and_numbers(server, http, record, replay):
    server.script(Reply(status=302, headers={"location": "/orders/84213"}), Reply({"84213": {"id": 84213}}))
    with record(mask=r"re:(?<=find/)\d+"):
        http.get("/find/84213", follow_redirects=True)
    with replay(mask=r"re:(?<=find/)\d+"):
        response = http.get("/find/9900117", follow_redirects=True)
    assert (response.url.path, response.json()) == ("/orders/9900117", {"9900117": {"id": 9900117}})


def test_a_recorded_function(record, replay):
    @recorded
    def look_up(ticket: str) -> dict:
        return {"ticket": ticket, "seen": str(uuid4())}

    with record(mask="uuid"):
        result = look_up(A)
    with replay(mask="uuid"):
        assert look_up(B) == result | {"ticket": B}


CHILD = """
import json, sys, urllib.request
body = {"model": "gpt-4o-2024-08-06", "messages": [{"role": "user", "content": sys.argv[2]}]}
asked = urllib.request.Request(sys.argv[1], json.dumps(body).encode(), {"content-type": "application/json"})
print(json.load(urllib.request.urlopen(asked))["choices"][0]["message"]["content"], end="")
"""


def test_a_child(server, record, replay):
    command = [sys.executable, "-c", CHILD, f"{server.url}/v1/chat/completions"]
    server.say("Closed run-12.")
    for block, name in ((record, "run-12"), (replay, "run-34567")):
        with block(mask=RUN):
            assert subprocess.check_output([*command, name], text=True, timeout=60) == f"Closed {name}."


@pytest.fixture
def talk():
    """Says each text on one new connection to a model that repeats it, and gives the answers."""

    def talk(*texts):
        with connect(server.realtime_url) as socket:
            said = []
            for text in texts:
                socket.send(json.dumps(say(text)))
                socket.send('{"type": "response.create"}')
                said.append("".join(frame.get("delta", "") for frame in until(socket)).removeprefix("You said: "))
            return said

    server = SocketServer(Realtime())
    yield talk
    server.stop()


@pytest.mark.parametrize(
    ("mask", "was", "now"), [("timestamp", "March 4, 2021", "November 12, 2022"), (ORDER, "84213", "9900117")]
)
def test_the_turns_of_a_websocket(mask, was, now, talk, record, replay, path):
    with record(mask=mask):
        talk(f"order {was}", f"again {was}")
    before, texts = path.read_bytes(), [f"order {now}", f"again {now}"]
    for mode in ("replay", "missing"):
        with replay(mask=mask, mode=mode) as cassette:
            assert talk(*texts) == texts
        assert [call.text for call in cassette.calls] == [f"You said: {text}" for text in texts]
        assert now in cassette.calls[0].messages[0]["content"]
        assert path.read_bytes() == before


def test_two_sockets_that_open_in_another_order_each_get_their_own(talk, record, replay):
    with record(mask="uuid"):
        talk(f"Open {A}"), talk(f"Close {B}")
    with replay(mask="uuid"):
        assert talk(f"Close {C}") + talk(f"Open {D}") == [f"Close {C}", f"Open {D}"]
