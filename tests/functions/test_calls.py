"""How a recorded function's call is found, and what happens around it."""

import asyncio
import inspect
import re
import socket
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import date, datetime
from functools import cache, partial
from itertools import permutations
from types import SimpleNamespace
from uuid import UUID, uuid4

import pytest

from llmcassette import CassetteConfigError, CassetteMiss, TimestampLeak, llm_cassette, recorded

MODEL = "gpt-4o-2024-08-06"
KEY = "sk-proj-" + "Zx81Qw7Lp2" * 5
runs = []


@pytest.fixture(autouse=True)
def _no_runs():
    runs.clear()


@recorded
def stock(sku, /, store="main", *more, limit=None, **filters):
    """How many are left."""
    runs.append(sku)
    return len(runs)


@recorded
async def price(sku, wait=None):
    runs.append(sku)
    await asyncio.sleep(wait or 0)
    return f"{sku} costs 3"


def ask(gpt, text="Hello"):
    reply = gpt.chat.completions.create(model=MODEL, messages=[{"role": "user", "content": text}])
    return reply.choices[0].message.content


def test_it_runs_while_recording_and_outside_a_block_but_not_on_replay(record, replay, gpt):
    for block in (record, replay):
        with block() as cassette:
            assert (stock("A"), stock("A"), ask(gpt), asyncio.run(price("B"))) == (1, 2, "Answer 1.", "B costs 3")
        assert (runs, len(cassette.calls)) == (["A", "A", "B"], 1)
    assert stock("A") == 4


def test_the_signature_and_docstring_stay():
    assert str(inspect.signature(stock)) == "(sku, /, store='main', *more, limit=None, **filters)"
    assert (stock.__name__, stock.__doc__) == ("stock", "How many are left.")
    assert (inspect.iscoroutinefunction(stock), inspect.iscoroutinefunction(price)) == (False, True)


def test_the_spelling_of_a_call_does_not_count(record, replay):
    with record():
        stock("A", a=1, b={2, 3})
    with replay(repeat=True):
        assert stock("A", "main", b={3, 2}, a=1) == stock("A", store="main", limit=None, a=1, b={2, 3}) == 1


@dataclass
class Refund:
    id: int


@dataclass
class Cancel:
    id: int


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (1, True),
        (1, "1"),
        ("a", b"a"),
        (b"\xff", b"\xfe"),
        (date(2024, 3, 1), "2024-03-01"),
        (Refund(1), Cancel(1)),
        (Refund(1), {"id": 1}),
        (Refund, Cancel),
        ({1: "a"}, {"1": "a"}),
        ([1, 2], [2, 1]),
    ],
    ids=repr,
)
def test_other_arguments_are_a_miss(record, replay, old, new):
    with record():
        stock(old)
    with replay():
        assert stock(old) == 1
    with pytest.raises(CassetteMiss), replay():
        stock(new)
    assert len(runs) == 1


def test_a_keyword_does_not_hide_a_positional_argument_of_its_name(record, replay):
    with record():
        stock("A", sku="Z")
    with pytest.raises(CassetteMiss), replay():
        stock("B", sku="Z")


def test_a_miss_shows_the_call_and_fails_the_block_even_if_it_is_swallowed(record, replay):
    with record():
        asyncio.run(price("B"))
        stock("A", "north")
    with pytest.raises(CassetteMiss) as caught, replay(), suppress(Exception):
        stock("A", "south")
    assert 'stock(sku="A", store="south")\n' in str(caught.value)
    assert re.search(r"store: .*north.*south", str(caught.value))
    assert "passthrough" not in str(caught.value)


def test_a_wrong_call_is_a_type_error(replay):
    with replay(), pytest.raises(TypeError, match=r"stock\(\) missing a required .*argument: 'sku'"):
        stock()


class Shelf:
    def __init__(self, connection=None):
        self.connection = connection

    @recorded
    def count(self, sku):
        return self.connection.execute("select length(?)", [sku]).fetchone()[0]

    @recorded
    @classmethod
    def label(cls):
        runs.append(cls)
        return cls.__name__

    @staticmethod
    @recorded
    def fare(cls):
        runs.append(cls)
        return cls.upper()


class ColdShelf(Shelf):
    pass


def test_methods_replay_without_their_object(record, replay):
    with record(), closing(sqlite3.connect(":memory:")) as connection:
        Shelf(connection).count("ABC"), Shelf.label(), ColdShelf.label(), Shelf.fare("first"), Shelf.fare("second")
    with replay():
        assert [Shelf.fare("second"), Shelf().fare("first"), ColdShelf.label()] == ["SECOND", "FIRST", "ColdShelf"]
        assert (Shelf().label(), Shelf().count(sku="ABC"), len(runs)) == ("Shelf", 3, 4)


class Store:
    def __init__(self, rows, scratch=None):
        self.rows, self.scratch, self.asked, self.password = rows, scratch, 0, str(rows)

    @recorded
    def count(self, sku):
        runs.append(sku)
        self.asked += 1
        return self.rows[sku]

    def plain(self, sku):
        return self.rows[sku]


def counter(rows):
    return recorded(lambda sku: runs.append(sku) or rows[sku])


@pytest.mark.parametrize("order", list(permutations([1, 2, 3])))
@pytest.mark.parametrize(
    "make", [lambda rows: Store(rows, uuid4()).count, lambda rows: recorded(Store(rows).plain), counter]
)
def test_each_object_gets_its_own_result_in_any_order(record, replay, path, make, order):
    with record():
        for left in (1, 2, 3):
            make({"A": left})("A")
    with replay(on_unused="fail"):
        assert tuple(make({"A": left})("A") for left in order) == order
    assert "password" not in path.read_text()


@pytest.mark.parametrize("order", ["aba", "aab", "baa"])
def test_objects_that_look_alike_are_known_by_their_first_call(record, replay, order):
    with record():
        stores = {"a": Store({"A": 1, "B": 0}), "b": Store({"A": 2, "B": 0})}
        for name, sku in zip("ababa", "BBAAA", strict=True):
            stores[name].count(sku)
    with replay(on_unused="fail"):
        stores = {name: Store(None) for name in "ab"}
        stores["a"].count("B"), stores["b"].count("B")
        assert [stores[name].count("A") for name in order] == [{"a": 1, "b": 2}[name] for name in order]


def test_objects_that_differ_in_one_attribute_or_in_none(record, replay):
    made = [({"A": 1}, "x"), ({"A": 2}, "x"), ({"A": 1}, "y"), ({"A": 1}, "x")]
    tool = recorded(lambda self: [self.rows["A"], self.scratch])
    with record():
        results = [tool(Store(*one)) for one in made]
    with replay(on_unused="fail"):
        assert [tool(Store(*one)) for one in reversed(made)] == results[::-1]


def test_with_repeat_each_object_keeps_its_result(record, replay):
    with record():
        Store({"A": 1}).count("A"), Store({"A": 2}).count("A")
    with replay(repeat=True):
        assert [Store({"A": left}).count("A") for left in (2, 2, 2, 1, 1, 2)] == [2, 2, 2, 1, 1, 2]


@pytest.mark.parametrize("mode", ["replay", "missing"])
def test_an_object_never_gets_what_is_known_to_be_another_s(record, replay, mode):
    with record():
        Store({"A": 1}).count("A"), Store({"A": 2}).count("A")
    with suppress(CassetteMiss), replay(mode=mode):
        second = Store({"A": 2})
        results = [second.count("A")]
        results.append(second.count("A"))
    assert results == ([2, 2] if mode == "missing" else [2])


def test_one_object_leaves_no_trace_and_any_other_may_take_its_place(record, replay, path):
    with record():
        store = Store({"A": 1}, "scratch")
        store.count("A"), store.count("A")
    assert '"object' not in path.read_text()
    with replay():
        assert (Store(None).count("A"), Store({}).count("A"), len(runs)) == (1, 1, 2)


RANDOM = ["a8Fk29dLq0Zx7Wm3Np5Rt1Yv6Bc4He9J", "Zq7Lm2Xc9Vb4Nk1Hj6Gf3Ds8Ap5Ow0Ie", "Hy3Tg8Rf1Ed6Ws9Qa2Mn5Bv0Cx7Zl4Kj"]


@recorded
def entry(key=None, **more):
    runs.append(key)
    return f"{len(runs)} at {key}"


@pytest.mark.filterwarnings("error")
def test_a_random_key_finds_only_its_own_result_and_stays_off_the_disk(record, replay, path):
    with record():
        first, second, _ = entry(RANDOM[0]), entry(RANDOM[1]), entry(arguments={"redis_key": RANDOM[0]})
    assert not any(key in path.read_text() for key in RANDOM)
    with replay(on_unused="ignore"):
        assert (entry(RANDOM[1]), entry(RANDOM[0])) == (second, first)
    for other in ({"key": RANDOM[2]}, {"key": "user:7"}, {"arguments": {"redis_key": RANDOM[1]}}):
        with pytest.raises(CassetteMiss), replay():
            entry(**other)


@pytest.mark.parametrize("dummy", ["dummy", "", "test-key"])
def test_a_dummy_still_stands_for_a_random_key(record, replay, dummy):
    with record():
        entry(RANDOM[0])
    with replay():
        assert entry(dummy).startswith("1 at ")


def test_a_key_from_the_environment_or_under_a_mask_may_differ(record, replay, monkeypatch):
    for block, key in ((record, RANDOM[0]), (replay, RANDOM[1])):
        monkeypatch.setenv("WEATHER", key)
        with block():
            assert entry(key).startswith("1 at ")
    for block, key in ((record, RANDOM[0]), (replay, RANDOM[2])):
        with block(ignore=["key"]):
            assert entry(key).startswith("2 at ")


def test_random_keys_that_a_function_listed_find_their_results(record, replay):
    listing = recorded(lambda: [{"key": key} for key in RANDOM])
    with record():
        [entry(one["key"]) for one in listing()]
    with replay():
        assert [entry(one["key"])[0] for one in reversed(listing())] == ["3", "2", "1"]


def in_module(name):
    namespace = {"__name__": name}
    exec(f"def search(): return {name!r}", namespace)
    return recorded(namespace["search"])


def test_functions_of_one_name_are_kept_apart(record, replay):
    orders, users = in_module("orders.tools"), in_module("users.tools")
    with record():
        orders(), users()
    with replay():
        assert (users(), orders()) == ("users.tools", "orders.tools")
    with pytest.raises(CassetteConfigError, match="Two recorded functions are called <lambda>"), record():
        recorded(lambda: 1)()
        recorded(lambda: 2)()


def test_a_library_s_function_and_a_cached_one(record, replay):
    shell, double = recorded(subprocess.check_output), recorded(cache(lambda n: runs.append(n) or 2 * n))
    command = [sys.executable, "-ISc", "import os; print(os.getpid())"]
    with record():
        first = shell(command), double(2)
    with replay():
        assert (shell(command), double(2)) == first


@dataclass
class Deps:
    user: int
    connection: object


@pytest.mark.parametrize("thing", [sys.stdin, print, iter([1]), object()], ids=lambda one: type(one).__name__)
def test_an_argument_that_cannot_be_stored_must_be_left_out_by_name(record, replay, thing):
    def orders(deps):
        runs.append(deps)
        return deps.user

    with pytest.raises(CassetteConfigError, match=r"(?s)was not run.*ignore=\[.deps\.connection.\]"), record():
        recorded(orders)(Deps(1, thing))
    assert not runs
    tool = recorded(ignore=["deps.connection"])(orders)
    with record():
        tool(Deps(1, thing)), tool(Deps(2, thing))
    with replay():
        assert (tool(Deps(2, None)), tool(Deps(1, None)), len(runs)) == (2, 1, 2)


def test_leaving_out_one_attribute_of_a_plain_object_keeps_the_others(record, replay):
    tool = recorded(lambda deps: deps.user, ignore=["deps.connection"])
    with record():
        tool(SimpleNamespace(user=1, connection=sys.stdin))
    with pytest.raises(CassetteMiss, match=r"deps\.user"), replay():
        tool(SimpleNamespace(user=2, connection=None))


def test_a_call_that_outlasts_its_block_just_ends(record):
    started, go = threading.Event(), threading.Event()
    with ThreadPoolExecutor() as pool:
        with record():
            late = pool.submit(recorded(lambda: started.set() or go.wait()))
            started.wait()
        go.set()
        assert late.result() is True


def test_ignoring_an_argument_that_does_not_exist(record):
    with pytest.raises(CassetteConfigError, match=r"'conn', but .* has no such argument\. It has sku"), record():
        recorded(lambda sku: 1, ignore=["conn"])("A")


def test_changing_an_argument_fails_while_recording(record):
    @recorded
    def add(basket):
        basket["items"].append("A")

    with pytest.raises(CassetteConfigError, match=r"changed its argument basket\.items,"), record():
        add({"items": []})


def generator():
    yield 1


async def async_generator():
    yield 1


@pytest.mark.parametrize("thing", [generator, async_generator, Shelf, Shelf(), partial(print, 1), "name"])
def test_what_is_no_plain_function_is_refused(thing):
    with pytest.raises(CassetteConfigError, match=r"is a generator|takes a function"):
        recorded(thing)


def test_masks_guards_and_dummies_apply(record, replay, path):
    with pytest.raises(TimestampLeak), record():
        stock(datetime.now())
    with record(mask=["uuid", "timestamp"]):
        stock(uuid4(), since=datetime.now(), api_key=KEY)
    assert KEY not in path.read_text()
    with replay(mask=["uuid", "timestamp"]):
        assert stock(uuid4(), since=datetime(2030, 1, 2, 3, 4, 5, 6), api_key="dummy") == 1


@dataclass
class Ticket:
    id: UUID
    note: str
    scan: bytes


def test_a_result_and_an_exception_repeat_this_run_s_masked_values(record, replay):
    @recorded
    def ticket(id: UUID) -> Ticket:
        runs.append(id)
        return Ticket(id, f"About {id}.", b"\xff")

    @recorded
    def close(id):
        raise KeyError(id)

    for block in (record, replay):
        id = uuid4()
        with block(mask=["uuid"]):
            assert ticket(id) == Ticket(id, f"About {id}.", b"\xff")
            with pytest.raises(KeyError, match=str(id)):
                close(str(id))
    assert len(runs) == 1


def test_a_time_that_a_function_gave_is_no_leak(record, replay, gpt):
    now = recorded(lambda: datetime.now().isoformat())
    for block in (record, replay):
        with block():
            assert ask(gpt, f"It is {now()}.") == "Answer 1."


@pytest.mark.parametrize("option", ["mute", "passthrough"])
def test_options_for_hosts_do_not_reach_a_function(record, replay, option):
    for block in (record, replay):
        with block(**{option: ["*"]}):
            assert stock("A") == 1


def test_the_other_modes(record, path, replay):
    with record():
        stock("A")
    with replay(mode="missing"):
        assert (stock("A"), stock("B")) == (1, 2)
    stored = path.read_bytes()
    with replay(mode="verify"):
        assert (stock("A"), stock("B")) == (3, 4)
    with replay(mode="live"):
        assert stock(object()) == 5
    runs.clear()
    with record():
        stock("A"), stock("B")
    assert path.read_bytes() == stored


CHILD = """
import json, sys, urllib.request
body = {"model": "gpt-4o-2024-08-06", "messages": [{"role": "user", "content": "Hi"}]}
urllib.request.urlopen(sys.argv[1] + "/v1/chat/completions", json.dumps(body).encode())
"""


@pytest.mark.filterwarnings("error")
def test_what_it_does_inside_goes_through_and_is_not_stored(record, replay, path, gpt, http, server):
    @recorded
    def research():
        http.get("/page")
        with ThreadPoolExecutor() as pool:
            pool.submit(ask, gpt).result()
        thread = threading.Thread(target=ask, args=[gpt])
        thread.start()
        thread.join()
        subprocess.run([sys.executable, "-c", CHILD, server.url], check=True)
        body = f'{{"model": "{MODEL}", "messages": []}}'
        with socket.create_connection(("127.0.0.1", server.port)) as raw:
            raw.sendall(
                f"POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode()
            )
            raw.recv(1000)
        return [stock("A"), ask(gpt)]

    with record():
        first = research()
    assert (path.read_text().count("request:"), len(server.requests)) == (1, 6)
    with replay(on_unused="fail"):
        assert research() == first
    assert len(server.requests) == 6


def test_a_credential_that_it_sends_is_removed_from_its_result(record, path, http):
    @recorded
    def whoami():
        http.get("/me", headers={"authorization": "Bearer plain-words-only"})
        return "signed in with plain-words-only"

    with record():
        whoami()
    assert "plain-words-only" not in path.read_text()


def test_a_worker_that_outlives_it_is_recorded_again(record, replay, gpt):
    go, answers = threading.Event(), []
    worker = threading.Thread(target=lambda: go.wait() and answers.append(ask(gpt)))
    with record():
        recorded(worker.start)()
        go.set()
        worker.join()
    with replay(on_unused="ignore"):
        assert [ask(gpt)] == answers


async def test_calls_beside_a_running_one_are_recorded(record, replay, async_gpt):
    started, answered = asyncio.Event(), asyncio.Event()

    @recorded
    async def slow():
        started.set()
        await answered.wait()

    async def beside():
        await started.wait()
        reply = await async_gpt.chat.completions.create(model=MODEL, messages=[])
        answered.set()
        return reply.choices[0].message.content

    for block in (record, replay):
        with block():
            assert await asyncio.gather(slow(), beside(), price("A"), price("B")) == [
                None,
                "Answer 1.",
                "A costs 3",
                "B costs 3",
            ]


def test_threads_get_their_own_results(record, replay):
    double = recorded(lambda n: runs.append(n) or 2 * n)
    for block, numbers in ((record, range(40)), (replay, range(39, -1, -1))):
        with block(), ThreadPoolExecutor(8) as pool:
            assert list(pool.map(double, numbers)) == [2 * n for n in numbers]
    assert len(runs) == 40


async def test_a_cancelled_call_waits_to_be_cancelled_again(record, replay, monkeypatch):
    for block in (record, replay):
        with block(), pytest.raises(TimeoutError):
            await asyncio.wait_for(price("A", 60), 0.01)
    monkeypatch.setattr("llmcassette.recorder.plans._LONGEST_STALL", 0)
    with pytest.raises(CassetteMiss, match="had not finished"), replay():
        await price("A", 60)
    assert runs == ["A"]


def test_a_function_may_open_its_own_cassette(record, replay, tmp_path, gpt, server):
    @recorded
    def outer():
        with llm_cassette(tmp_path / "inner.yaml", mode="missing"):
            ask(gpt)
        return ask(gpt)

    for block in (record, replay):
        with block(on_unused="fail"):
            assert outer() == "Answer 2."
    assert "Answer 1." in (tmp_path / "inner.yaml").read_text()


def test_production_loads_nothing_more():
    code = """
import asyncio, sys
from llmcassette import recorded
async def two(): return 2
print(recorded(lambda: 1)(), asyncio.run(recorded(two)()))
print(*sorted(name for name in sys.modules if name.startswith(("llmcassette.", "pydantic", "yaml"))))
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    assert printed == ["1 2", "llmcassette.api llmcassette.api.recorded llmcassette.base llmcassette.base.errors"]
