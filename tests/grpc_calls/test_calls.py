"""All four kinds of call, through both of grpcio's APIs."""

import asyncio
import queue
import subprocess
import sys
import time
from contextlib import suppress

import grpc
import pytest

from llmcassette import CassetteError, CassetteMiss, TimestampLeak
from llmcassette.base.clock import real_time
from llmcassette.base.grpc_form import url_of
from tests.grpc_calls.shop import KINDS, Note, Shop, ask, ask_async, stub

MODEL = "xai_api.Sample"


@pytest.mark.parametrize("kind", KINDS)
def test_a_call_replays_with_no_server(kind, asks, shop, record, replay, path):
    with record():
        live = [asks(kind, "tea", "milk"), asks(kind, "tea", "milk"), asks(kind, "jam")]
    shop.stop()
    with replay():
        jam = asks(kind, "jam")
        assert [asks(kind, "tea", "milk"), asks(kind, "tea", "milk"), jam] == live
    assert live[0] != live[1] and "jam" in path.read_text() and "@bytes" not in path.read_text()


@pytest.mark.parametrize("kind", KINDS)
def test_a_changed_request_is_a_miss_that_cannot_be_swallowed(kind, asks, shop, record, replay):
    with record():
        asks(kind, "green tea")
    with pytest.raises(CassetteMiss, match=r"\[-green-\] ?\{\+black\+\} tea"), replay():
        with pytest.raises(grpc.RpcError) as refused:
            asks(kind, "black tea")
    assert refused.value.code() is grpc.StatusCode.PERMISSION_DENIED
    assert "CassetteMiss" in refused.value.details() and len(shop.methods) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_method_that_was_never_recorded_is_a_miss(kind, asks, shop, replay):
    with pytest.raises(CassetteMiss, match=f"shop.Desk/{kind}"), replay():
        with pytest.raises(grpc.RpcError, match="CassetteMiss"):
            asks(kind, "tea")
    assert shop.methods == []


@pytest.mark.parametrize("kind", KINDS)
def test_the_guards_see_a_request_before_it_leaves(kind, asks, shop, record):
    with pytest.raises(TimestampLeak), record():
        with pytest.raises(grpc.RpcError, match="TimestampLeak"):
            asks(kind, f"It is {time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(real_time()))}")
    assert shop.heard == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_masked_value_matches_and_comes_back_as_this_runs(kind, asks, record, replay):
    then, now = "0b9f6a3e-5c1d-4e7a-9b2f-3d8c7e6a5f41", "7c2e9d14-8a6b-4f3c-a5d7-1e0b9c8f2a63"
    with record(mask=["uuid"]):
        asks(kind, f"order {then}")
    with replay(mask=["uuid"]):
        assert asks(kind, f"order {now}")[0].startswith(f"order {now}")


@pytest.mark.parametrize("kind", KINDS)
def test_mode_missing_sends_only_what_is_new(kind, asks, shop, record, replay):
    with record():
        tea = asks(kind, "tea")
    for mode in ("missing", "replay"):
        with replay(mode=mode):
            assert asks(kind, "tea") == tea and "2" in "".join(asks(kind, "jam"))
    assert len(shop.methods) == 2


@pytest.mark.parametrize("kind", KINDS)
def test_recording_the_same_again_changes_no_byte(kind, asks, shop, record, path):
    def respond(notes, context):
        context.set_trailing_metadata([("server-timing", f"dur={len(shop.methods)}")])
        yield Note(text="+".join(note.text for note in notes))

    shop.respond, files = respond, []
    for _ in range(2):
        with record():
            asks(kind, "tea", "milk")
        files.append(path.read_bytes())
    assert files[0] == files[1]


@pytest.mark.parametrize("kind", KINDS)
def test_the_two_apis_share_a_recording(kind, shop, desk, record, replay):
    async def in_a_loop():
        async with grpc.aio.insecure_channel(shop.target) as channel:
            return await ask_async(stub(channel), kind, "tea")

    with record():
        live = ask(desk, kind, "tea")
    with replay():
        assert asyncio.run(in_a_loop()) == live


@pytest.mark.parametrize("kind", ["unary_unary", "stream_unary"])
def test_with_call_and_future(kind, desk, record, replay):
    def observe():
        def request():
            return iter([Note(text="tea")]) if kind == "stream_unary" else Note(text="tea")

        answer, call = getattr(desk, kind).with_call(request(), 30)
        future, done = getattr(desk, kind).future(request(), timeout=30), queue.SimpleQueue()
        future.add_done_callback(done.put)
        assert done.get(timeout=30) is future and 0 < future.time_remaining() <= 30
        return answer, type(call), call.code(), type(future), future.result(), future.exception(), future.cancel()

    with record():
        live = observe()
    with replay():
        assert observe() == live


def test_a_single_threaded_stream(shop, record, replay):
    with grpc.insecure_channel(shop.target, [("SingleThreadedUnaryStream", 1)]) as channel:
        for block in (record, replay):
            with block():
                assert ask(stub(channel), "unary_stream", "tea") == ["tea", " is ", "1"]


def test_each_request_of_a_stream_may_depend_on_the_last_answer(desk, shop, record, replay):
    def talk(last):
        requests = queue.SimpleQueue()
        answers = desk.stream_stream(iter(requests.get, None))
        try:
            requests.put(Note(text="tea"))
            requests.put(Note(text=f"{next(answers).text} {last}"))
            second = next(answers).text
        finally:
            requests.put(None)
        return second, list(answers), answers.code()

    for block in (record, replay):
        with block():
            assert talk("please") == ("tea 1 please 1", [], grpc.StatusCode.OK)
    with pytest.raises(CassetteMiss, match=r"gRPC message(.|\n)*\[-please-\]"), replay(), suppress(grpc.RpcError):
        talk("now")


async def test_read_and_write(async_desk, record, replay):
    for block in (record, replay):
        with block():
            call = async_desk.stream_stream()
            await call.wait_for_connection()
            await call.write(Note(text="tea"))
            await call.write(await call.read())
            assert (await call.read()).text == "tea 1 1"
            await call.done_writing()
            assert (await call.read(), await call.code()) == (grpc.aio.EOF, grpc.StatusCode.OK)
            upload = async_desk.stream_unary()
            await upload.write(Note(text="jam"))
            await upload.done_writing()
            assert (await upload).text == "jam is 2"


async def test_a_slow_reader_gets_every_message_recorded(async_desk, shop, record, replay):
    for block in (record, replay):
        with block():
            call, texts = async_desk.unary_stream(Note(text="tea")), []
            async for answer in call:
                texts.append(answer.text)
                await asyncio.sleep(0.03)
            assert texts == ["tea", " is ", "1"]


async def test_calls_in_flight_together_get_their_own_answers(async_desk, record, replay):
    async def ask_all(texts):
        asked = [(kind, text) for text in texts for kind in KINDS]
        return dict(zip(asked, await asyncio.gather(*(ask_async(async_desk, *one) for one in asked)), strict=True))

    with record():
        live = await ask_all(["tea", "jam"])
    with replay():
        assert await ask_all(["jam", "tea"]) == live


def test_interceptors_run_on_replay_and_what_they_change_is_matched(shop, record, replay):
    class Shout(grpc.UnaryUnaryClientInterceptor):
        suffix = "!"

        def intercept_unary_unary(self, continuation, details, request):
            return continuation(details, Note(text=request.text + self.suffix))

    with grpc.intercept_channel(grpc.insecure_channel(shop.target), Shout()) as channel:
        for block in (record, replay):
            with block():
                assert ask(stub(channel), "unary_unary", "tea") == ["tea! is 1"]
        Shout.suffix = "?"
        with pytest.raises(CassetteMiss), replay(), suppress(grpc.RpcError):
            ask(stub(channel), "unary_unary", "tea")


async def test_so_do_async_interceptors(shop, record, replay):
    class Shout(grpc.aio.StreamStreamClientInterceptor):
        async def intercept_stream_stream(self, continuation, details, requests):
            return await continuation(details, (Note(text=f"{one.text}!") async for one in requests))

    async with grpc.aio.insecure_channel(shop.target, interceptors=[Shout()]) as channel:
        for block in (record, replay):
            with block():
                call = stub(channel).stream_stream()
                await call.write(Note(text="tea"))
                assert (await call.read()).text == "tea! 1"
                await call.done_writing()
                assert await call.code() is grpc.StatusCode.OK


def test_a_request_that_cannot_be_serialized_fails_as_it_would_live(desk, shop, record):
    with record(), pytest.raises(grpc.RpcError, match="serializing") as failed:
        desk.unary_unary("no message")
    assert failed.value.code() is grpc.StatusCode.INTERNAL and shop.methods == []


def test_a_closed_channel_fails_as_it_would_live(shop, replay):
    with grpc.insecure_channel(shop.target) as channel:
        desk = stub(channel)
    with replay(), pytest.raises(ValueError, match="closed"):
        ask(desk, "unary_unary", "tea")


async def test_a_channel_is_ready_with_no_server(shop, desk, record, replay):
    with record():
        live = ask(desk, "unary_unary", "tea", wait_for_ready=True)
    shop.stop()
    with replay(), grpc.insecure_channel(shop.target) as channel:
        grpc.channel_ready_future(channel).result(timeout=30)
        async with grpc.aio.insecure_channel(shop.target) as async_channel:
            await asyncio.wait_for(async_channel.channel_ready(), 30)
        assert ask(stub(channel), "unary_unary", "tea", wait_for_ready=True) == live


async def test_on_loopback_only_the_models_channel_is(local_shop, record, replay):
    with record(), grpc.insecure_channel(local_shop.target) as channel:
        ask(stub(channel, MODEL), "unary_unary", "tea")
    own_server = Shop()
    own_server.stop()
    local_shop.stop()
    with replay(on_unused="ignore"):
        async with (
            grpc.aio.insecure_channel(local_shop.target) as models,
            grpc.aio.insecure_channel(own_server.target) as own,
        ):
            assert [one.get_state().name for one in (models, own)] == ["READY", "IDLE"]


def test_a_models_method_needs_no_first_slash(local_shop, replay):
    with grpc.insecure_channel(local_shop.target) as channel:
        with pytest.raises(CassetteMiss), replay(), suppress(grpc.RpcError):
            channel.unary_unary(f"{MODEL}/unary_unary")(b"")
    assert local_shop.methods == []


@pytest.mark.parametrize("kind", KINDS)
def test_on_loopback_only_a_model_is_recorded(kind, local_shop, record, replay, path):
    with grpc.insecure_channel(local_shop.target) as channel:
        for block in (record, replay):
            with block():
                grpc.channel_ready_future(channel).result(timeout=30)
                ask(stub(channel), kind, "tea")
                assert "2" in "".join(ask(stub(channel, MODEL), kind, "tea"))
    assert local_shop.methods == [f"/shop.Desk/{kind}", f"/{MODEL}/{kind}", f"/shop.Desk/{kind}"]
    assert "shop.Desk" not in path.read_text()


@pytest.mark.parametrize("kind", KINDS)
def test_passthrough_and_mute(kind, asks, shop, replay):
    with replay(passthrough=[shop.target]):
        assert "1" in "".join(asks(kind, "tea"))
    with replay(mute=[shop.target]):
        assert asks(kind, "tea") == ([] if kind.endswith("stream") else [""])
    assert len(shop.methods) == 1


def test_stubs_from_before_the_first_block_are_recorded(project, local_shop):
    project.makepyfile(
        f"""
        import asyncio, grpc
        from llmcassette import llm_cassette

        loop = asyncio.new_event_loop()
        asyncio.set_event_loop(loop)
        method = "/{MODEL}/unary_unary"
        blocking = grpc.insecure_channel({local_shop.target!r}).unary_unary(method)
        waiting = grpc.aio.insecure_channel({local_shop.target!r}).unary_unary(method)

        async def ask():
            return await waiting(b"")

        @llm_cassette
        def test_it():
            assert (blocking(b"")[-1:], loop.run_until_complete(ask())[-1:]) == (b"1", b"2")

        def test_with_no_cassette():
            try:
                blocking(b"")
            except grpc.RpcError:
                pass
        """
    )
    project.run_tests("--llm-mode=record", "-k", "test_it").assert_outcomes(passed=1)
    result = project.run_tests("--llm-offline")
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(["*no cassette tried to call a model*"])
    assert len(local_shop.methods) == 2


def test_grpc_is_not_imported_for_an_application_without_it(path):
    script = (
        "import sys, llmcassette\n"
        "with llmcassette.llm_cassette(sys.argv[1]): pass\n"
        "print([name for name in sys.modules if name.startswith(('grpc', 'google.proto')) or 'grpc_calls' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True).strip() == "[]"


def test_a_recording_that_no_longer_fits_the_stub_says_so(desk, record, replay, path):
    with record():
        ask(desk, "unary_unary", "tea")
    path.write_text(path.read_text().replace('"text": "tea is', '"label": "tea is'))
    with pytest.raises(CassetteError, match=r"shop\.Note has no field 'label'"), replay(), suppress(grpc.RpcError):
        ask(desk, "unary_unary", "tea")


@pytest.mark.parametrize(
    ("target", "address"),
    [
        ("api.example", "api.example:443"),
        (b"dns:///api.example:8443", "api.example:8443"),
        ("dns://resolver.example/api.example", "api.example:443"),
        ("xds:///orders", "orders:443"),
        ("ipv6:[::1]:1,[2001:db8::1]:2", "[2001:db8::1]:2"),
        ("unix:///run/orders.sock", "localhost"),
        (None, "unknown.invalid:443"),
    ],
)
def test_the_spellings_of_a_target(target, address):
    assert url_of(target, "/a.B/C") == f"grpc://{address}/a.B/C"
