"""What is written, and when: modes, failures, retries, noise."""

import difflib
import gc
import os
import re
import time
import warnings

import openai
import pytest

from llmcassette import CassetteFormatError, CassetteMiss, TimestampLeak, load
from llmcassette.files.format.document import Document
from llmcassette.files.storage import pending_path, read_document
from tests.support import answers
from tests.support.answers import Tool
from tests.support.apps import CLAUDE, GPT, ask, ask_claude, stream, user
from tests.support.server import Reply


def texts(path):
    return [call.text for call in load(path).calls]


def error(status, **headers):
    return Reply(
        {"error": {"message": f"error {status}"}},
        status,
        {name.replace("_", "-"): value for name, value in headers.items()},
    )


@pytest.fixture
def slept(monkeypatch):
    naps = []
    monkeypatch.setattr(time, "sleep", naps.append)
    return naps


def test_recording_again_replaces_what_the_test_had(gpt, record, path):
    with record():
        ask(gpt)
    with record():
        ask(gpt)
    assert texts(path) == ["Answer 2."]


@pytest.mark.parametrize("mode", ["record", "missing"])
def test_a_block_that_sent_nothing_deletes_nothing(mode, gpt, record, path):
    with record():
        ask(gpt)
    before = path.read_bytes()
    with record(mode=mode) as cassette:
        cassette.remember("n", int)
    assert path.read_bytes() == before


def test_missing_pays_only_for_what_changed(server, gpt, record, path):
    with record():
        ask(gpt, "kept"), ask(gpt, "dropped")
    with record(mode="missing"):
        assert [ask(gpt, "new"), ask(gpt, "kept")] == ["Answer 3.", "Answer 1."]
    assert texts(path) == ["Answer 3.", "Answer 1."]
    before = path.stat().st_mtime_ns
    with record(mode="missing"):
        ask(gpt, "new"), ask(gpt, "kept")
    assert (len(server.requests), path.stat().st_mtime_ns) == (3, before)


def chain(gpt, first, second):
    started = gpt.responses.create(model=GPT, input=first)
    return gpt.responses.create(model=GPT, input=second, previous_response_id=started.id).output_text


def conversation(gpt, first, second):
    return [gpt.responses.create(model=GPT, input=text, conversation="conv_1").output_text for text in (first, second)]


@pytest.mark.parametrize(
    ("app", "first", "second"),
    [(chain, "one", "changed"), (conversation, "one", "changed"), (conversation, "changed", "two")],
)
def test_missing_never_mixes_a_chain_that_the_server_keeps(app, first, second, gpt, record, path):
    with record():
        app(gpt, "one", "two")
    before = path.read_bytes()
    with pytest.raises(CassetteMiss, match="use mode `record`"), record(mode="missing"):
        app(gpt, first, second)
    assert path.read_bytes() == before


def test_missing_records_a_chain_that_is_new_from_its_start(gpt, record):
    with record():
        chain(gpt, "one", "two")
    with record(mode="missing"):
        assert chain(gpt, "changed", "two") == "Answer 4."


def test_a_failed_test_keeps_the_old_cassette_and_what_it_paid_for(gpt, record, path):
    with record():
        ask(gpt)
    with pytest.raises(TimestampLeak), record():
        ask(gpt, "paid for")
        ask(gpt, str(time.time()))
    assert (texts(path), texts(pending_path(path))) == (["Answer 1."], ["Answer 2."])
    (pending,) = read_document(pending_path(path)).recordings.values()
    assert "stopped early (TimestampLeak) after 1 call" in pending.stopped_early
    with record(mode="missing"):
        ask(gpt)
    assert pending_path(path).exists()
    with record():
        ask(gpt)
    assert os.listdir(path.parent) == [path.name]


@pytest.mark.parametrize("status", [401, 404])
def test_a_providers_refusal_is_shown_and_nothing_is_saved(status, server, gpt, record, path):
    with record():
        ask(gpt)
    server.script(error(status))
    with pytest.raises(openai.APIStatusError, match=f"error {status}"), record():
        ask(gpt)
    assert (texts(path), os.listdir(path.parent)) == (["Answer 1."], [path.name])


@pytest.mark.parametrize(("keep_retries", "statuses"), [(False, [200]), (True, [429, 503, 200])])
def test_errors_that_the_sdk_overcame(keep_retries, statuses, server, gpt, record, replay, slept):
    server.script(error(429, retry_after="7"), error(503))
    with record(keep_retries=keep_retries) as recorded:
        ask(gpt)
    slept.clear()
    with replay(on_unused="fail") as replayed:
        assert ask(gpt) == "Answer 3."
    assert [call.response.status for call in replayed.calls] == statuses
    assert recorded.calls == replayed.calls
    assert sum(slept) < 0.01


def test_errors_that_stayed_are_kept_so_that_a_fallback_replays(server, gpt, claude, record, replay, slept):
    server.script(*[error(500)] * 3, error(429, retry_after="600", x_should_retry="false"))
    for block in (record, replay):
        slept.clear()
        with block(on_unused="fail"):
            with pytest.raises(openai.InternalServerError):
                ask(gpt)
            with pytest.raises(openai.RateLimitError):
                ask(gpt, "not to be retried")
            assert ask_claude(claude) == "Answer 5."
    assert sum(slept) < 0.01


def test_the_applications_own_retry_is_kept(server, gpt, record, replay):
    server.script(error(429))
    once = gpt.with_options(max_retries=0)
    for block in (record, replay):
        with block():
            with pytest.raises(openai.RateLimitError):
                ask(once)
            assert ask(once) == "Answer 2."


def test_a_refused_connection_and_a_time_out_replay_with_no_back_off(server, gpt, record, replay, slept):
    server.respond = lambda seen: server.stopping.wait(5) and None
    for block in (record, replay):
        slept.clear()
        with block(on_unused="fail"):
            with pytest.raises(openai.APITimeoutError):
                ask(gpt.with_options(timeout=0.05), "slow")
            server.stop()
            with pytest.raises(openai.APIConnectionError) as raised:
                ask(gpt, "down")
            assert type(raised.value.__cause__).__name__ == "ConnectError"
    assert sum(slept) < 0.01


def tool_loop(gpt, system="Be brief."):
    messages = [{"role": "system", "content": f"{system}\n" + "More rules.\n" * 20}, *user("Go")]
    while (message := gpt.chat.completions.create(model=GPT, messages=messages).choices[0].message).tool_calls:
        messages += [message, {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "done"}]


def claude_stream(claude):
    with claude.messages.stream(model=CLAUDE, max_tokens=9, messages=user("Hi")) as events:
        return events.get_final_text()


def test_noise_alone_leaves_the_file_unchanged(server, gpt, claude, record, replay, path):
    def app():
        tool_loop(gpt), chain(gpt, "one", "two"), claude_stream(claude), list(stream(gpt))
        list(gpt.responses.create(model=GPT, input="Hi", stream=True))

    versions = []
    for _ in range(2):
        server.say(Tool("look", {"id": "A-1"}), *["The same words."] * 6)
        with record():
            app()
        versions.append(path.read_bytes())
    assert versions[0] == versions[1]
    with replay(on_unused="fail"):
        app()


@pytest.mark.parametrize(("pieces", "is_noise"), [(["h", "aha", "!"], True), (["haha!"], True), (["ha", "!"], False)])
def test_chunk_boundaries_are_noise(pieces, is_noise, server, gpt, record, path):
    versions = []
    for chunks in (["ha", "ha", "!"], pieces):
        server.script(
            Reply(answers.sse(*answers.chat_chunks(GPT, chunks), "[DONE]"), headers={"content-type": answers.SSE})
        )
        with record():
            list(stream(gpt))
        versions.append(path.read_bytes())
    assert (versions[0] == versions[1]) == is_noise


@pytest.mark.parametrize(
    "change",
    [{"system_fingerprint": "fp_2"}, {"model": "other"}, {"usage": {"prompt_tokens": 1}}, {"citations": ["a"]}],
)
def test_any_other_change_in_a_response_is_written(change, server, gpt, record, path):
    versions = []
    for fields in ({}, change):
        server.script(Reply(answers.chat({"model": GPT}, "Same")[0] | fields))
        with record():
            ask(gpt)
        versions.append(path.read_bytes())
    assert versions[0] != versions[1]


def test_an_id_is_not_noise_in_a_tools_response_or_arguments(server, http, claude, record, replay):
    for number in (1, 2):
        server.script(Reply({"id": f"order-{number}"}))
        with record():
            http.get("/order")
    with replay():
        assert http.get("/order").json() == {"id": "order-2"}
    for number in (1, 2):
        server.say(Tool("find", {"id": f"order-{number}"}))
        with record():
            claude.messages.create(model=CLAUDE, max_tokens=9, messages=user("Hi"))
    with replay():
        assert claude.messages.create(model=CLAUDE, max_tokens=9, messages=user("Hi")).content[0].input == {
            "id": "order-2"
        }


def test_one_edited_word_changes_one_line_and_one_more_for_each_call(server, gpt, record, path):
    versions = []
    for system in ("Be brief.", "Be kind."):
        server.say(*(Tool("look", {"page": page}) for page in range(5)), "Done.")
        with record():
            tool_loop(gpt, system)
        versions.append(path.read_text().splitlines())
    added = [line[1:].strip() for line in list(difflib.unified_diff(*versions, n=0))[2:] if line[0] == "+"]
    assert [line.partition(":")[0] for line in added] == ["Be kind.", *["meta"] * 6]


def test_a_damaged_cassette_is_not_overwritten_and_nothing_is_paid_for(server, gpt, record, path):
    path.parent.mkdir()
    path.write_text("notes: mine\n")
    with pytest.raises(CassetteFormatError), record():
        ask(gpt)
    assert (path.read_text(), server.requests) == ("notes: mine\n", [])


def test_a_new_file_has_the_usual_permissions(gpt, record, path, tmp_path):
    with record():
        ask(gpt)
    (tmp_path / "usual").touch()
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_finished_blocks_keep_no_version_of_their_file_in_memory(gpt, record, path):
    cassettes = []
    for _ in range(5):
        with warnings.catch_warnings(action="ignore"), record() as cassette:
            ask(gpt)
        cassettes.append(cassette)
    gc.collect()
    assert sum(type(one) is Document and one.path == path and bool(one.content) for one in gc.get_objects()) == 1
    assert [cassette.calls[0].text for cassette in cassettes] == [f"Answer {n}." for n in range(1, 6)]


def test_a_file_damaged_meanwhile_costs_neither_it_nor_the_recording(gpt, record, path):
    with pytest.raises(CassetteFormatError) as raised, record():
        ask(gpt)
        path.parent.mkdir()
        path.write_text("<<<<<<< HEAD\n")
    assert path.read_text() == "<<<<<<< HEAD\n"
    assert texts(str(raised.value).split(" saved to ")[1].removesuffix(" instead.")) == ["Answer 1."]


def test_a_link_and_permissions_survive(gpt, record, path, tmp_path):
    with record():
        ask(gpt)
    target = path.rename(tmp_path / "shared.yaml")
    target.chmod(0o640)
    path.symlink_to(target)
    with record():
        ask(gpt)
    assert (path.is_symlink(), target.stat().st_mode & 0o777, texts(target)) == (True, 0o640, ["Answer 2."])


def test_a_failed_run_does_not_replace_one_that_got_further(gpt, record, path):
    for prompts in ("abc", "a"):
        with pytest.raises(ZeroDivisionError), record():
            for prompt in prompts:
                ask(gpt, prompt)
            raise ZeroDivisionError
    assert len(texts(pending_path(path))) == 3


def test_editing_a_call_does_not_edit_the_recording(gpt, record, replay):
    for block in (record, replay):
        with block() as cassette:
            ask(gpt)
            cassette.calls[0].request.body["messages"].clear()
    assert cassette.calls[0].text == "Answer 1."


def test_renewing_sets_the_date_and_nothing_else(server, gpt, record, path, monkeypatch):
    server.say("Same.", "Same.", "Same.")
    with record():
        ask(gpt)
    old = re.sub(r'"recorded": "\d{4}', '"recorded": "2019', path.read_text())
    path.write_text(old)
    with record():
        ask(gpt)
    assert path.read_text() == old
    monkeypatch.setenv("LLMCASSETTE_RENEW", "1")
    with record():
        ask(gpt)
    assert '"recorded": "2019' not in path.read_text()
    assert re.sub('"recorded": "[^"]*"', "", path.read_text()) == re.sub('"recorded": "[^"]*"', "", old)
