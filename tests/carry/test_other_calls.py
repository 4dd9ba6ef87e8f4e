"""`carry` with masks, comments, functions, WebSockets, gRPC, merges and vcrpy's files."""

import json

import pytest

from llmcassette.files.storage import read_document, update
from tests.carry.conftest import reason_for
from tests.sockets.servers import Realtime, SocketServer
from tests.support import answers
from tests.support.server import Reply

SOURCE = """
    from llmcassette import recorded
    from websockets.sync.client import connect

    @recorded
    def stock(sku):
        assert not IS_NEW, "replay does not run it"
        return 7

    def test_same_arguments():
        ask(f"We have {stock('A')}. {IS_NEW}")

    def test_other_arguments():
        ask(f"We have {stock('B' if IS_NEW else 'A')}.")

    def talk(instructions):
        with connect(os.environ["SOCKET_URL"]) as socket:
            socket.send('{"type": "session.update", "session": {"instructions": "%s"}}' % instructions)
            socket.send('{"type": "response.create"}')
            next(frame for frame in socket if "response.done" in frame)

    def test_same_turns():
        talk("Be brief.")
        ask(f"Hello {IS_NEW}")

    def test_other_turns():
        talk(f"Be {IS_NEW}.")

    @llm_cassette(mask=["uuid"])
    def test_masked():
        ticket = uuid.uuid4()
        answer = ask(f"Echo {ticket}", seed=int(IS_NEW))
        assert str(ticket) in answer and str(ticket) in ask(f"Echo again: {answer}", seed=int(IS_NEW))

    def test_commented():
        ask(f"Hello {IS_NEW}")

    def test_old_name():
        ask("Only here")

    def test_merged():
        ask(f"Hello {IS_NEW}")

    def test_variant_fits():
        ask(f"Variant {IS_NEW}")

    def test_edited_by_hand():
        ask("Third" if IS_NEW else "First")
"""


def echo(seen):
    text = seen.json["messages"][-1]["content"]
    return Reply(answers.chat(seen.json, text)[0]) if text.startswith("Echo") else None


def test_each_is_carried_or_left_a_clear_miss(bumped, project, server, cli, monkeypatch, request):
    request.addfinalizer((realtime := SocketServer(Realtime())).stop)
    monkeypatch.setenv("SOCKET_URL", realtime.realtime_url)
    server.respond = echo
    bumped(SOURCE)
    bumped.write(SOURCE.replace("test_old_name", "test_new_name"))
    folder = project.path / "cassettes/test_app"

    def edit(name, old, new):
        (folder / name).write_text((folder / name).read_text().replace(old, new))

    for name in ("test_commented.yaml", "test_old_name.yaml"):
        edit(name, " response:\n", " response:  # wrong on purpose\n")
    edit("test_edited_by_hand.yaml", "First", "Second")
    for name, question in {"test_merged": "Neither", "test_variant_fits": "Variant True"}.items():
        ((test, first),) = (document := read_document(folder / f"{name}.yaml")).recordings.items()
        second = document.recording(test)
        second.exchanges[0].request.body["messages"][-1]["content"] = question
        update(document.path, lambda _, both={test: first, f"{test} (variant 2)": second}: both)
    before = bumped.files()

    report = cli("carry", code=1)
    changed = {path.stem for path, content in bumped.files().items() if before.get(path) != content}
    carried = {"same_arguments", "same_turns", "masked", "commented", "new_name", "edited_by_hand"}
    assert changed == {f"test_{name}" for name in carried}
    assert "Carried 6 of 9" in report
    assert "not carried to other arguments: stock(sku=" in reason_for("test_other_arguments", report)
    assert "WebSocket is not carried" in reason_for("test_other_turns", report)
    assert "merge" in reason_for("test_merged", report)
    assert [call.stale for call in bumped.calls("test_same_arguments")] == [False, True]
    assert [(call.stale, call.answered) for call in bumped.calls("test_edited_by_hand")] == [(True, None)]
    assert all("# wrong on purpose" in (folder / f"test_{name}.yaml").read_text() for name in ("commented", "new_name"))
    project.run_tests("--llm-offline").assert_outcomes(passed=7, failed=3)


def test_mode_missing_renews_what_was_carried(project, bumped, server, cli, monkeypatch):
    bumped.write("def test_it(): ask('Same'), ask(f'Hello {IS_NEW}')")
    project.run_tests("--llm-mode=record")
    monkeypatch.setenv("NEW", "1")
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    assert "llmcassette carry" not in project.run_tests().stdout.str()
    monkeypatch.setenv("LLMCASSETTE_MODE", "record")
    cli("carry")
    assert len(server.requests) == 2
    project.run_tests("--llm-mode=missing").assert_outcomes(passed=1)
    assert (len(server.requests), [call.stale for call in bumped.calls("test_it")]) == (3, [False, False])


def test_a_vcr_mark_and_a_file_of_vcrpys(bumped, project, cli, server):
    project.makepyprojecttoml("[tool.pytest.ini_options]\npythonpath = ['.']\n[tool.llmcassette]\nvcr = true\n")
    source = """
        pytestmark = []

        @pytest.mark.vcr(filter_sensitive_data={"<CITY>": "Oslo"})
        def test_marked(vcr):
            ask(f"Oslo {IS_NEW}")
            assert not IS_NEW or (vcr.all_played and not vcr.dirty)

        @llm_cassette("old.yaml")
        def test_foreign():
            assert not IS_NEW or ask("Today's words") == "From vcrpy"
    """
    bumped(source)
    body = {"model": "gpt-4o-2024-08-06", "messages": [{"role": "user", "content": "Old words"}]}
    kind = {"content-type": ["application/json"]}
    request = {"method": "POST", "uri": f"{server.url}/v1/chat/completions", "headers": kind, "body": json.dumps(body)}
    answer = json.dumps(answers.chat(body, "From vcrpy")[0])
    interaction = {
        "request": request,
        "response": {"status": {"code": 200}, "headers": kind, "body": {"string": answer}},
    }
    (project.path / "cassettes/old.yaml").write_text(json.dumps({"interactions": [interaction], "version": 1}))
    assert "Oslo" not in cli("carry") + repr(bumped.calls("test_marked"))
    assert read_document(project.path / "cassettes/old.yaml").tests == ["test_app.py::test_foreign"]
    project.run_tests("--llm-offline").assert_outcomes(passed=2)


def test_a_models_grpc_call_is_carried_but_not_to_a_stream(bumped, cli, monkeypatch, request):
    shop = pytest.importorskip("tests.grpc_calls.shop").Shop()
    request.addfinalizer(shop.stop)
    monkeypatch.setenv("TARGET", shop.target)
    monkeypatch.setenv("PYTHONPATH", str(request.config.rootpath))
    source = """
        import grpc
        from tests.grpc_calls.shop import Note

        def method(kind, name):
            make = getattr(grpc.insecure_channel(os.environ["TARGET"]), kind)
            return make(f"/xai_api.Chat/{name}", Note.SerializeToString, Note.FromString)

        def test_edit():
            assert method("unary_unary", "GetCompletion")(Note(text=f"Hi {IS_NEW}")).text.startswith("Hi False")

        def test_stream():
            if IS_NEW:
                list(method("unary_stream", "GetCompletionChunk")(Note(text="Hi")))
            else:
                method("unary_unary", "GetCompletion")(Note(text="Hi"))
    """
    bumped(source)
    assert "another operation" in reason_for("test_stream", cli("carry", code=1))
    assert bumped.calls("test_edit")[0].stale and len(shop.methods) == 2
