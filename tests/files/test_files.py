"""Reading and changing a cassette file: the cache, the size limit, payloads, and edits made meanwhile."""

import os
import random
from types import SimpleNamespace

import pytest

from llmcassette import CassetteError, CassetteFormatError, llm_cassette, load
from llmcassette.base.exchange import Recording
from llmcassette.files import storage
from llmcassette.files.format import limits
from tests.support.apps import ask
from tests.support.building import call
from tests.support.server import Reply


def write(path, answer):
    return storage.update(path, lambda _: {"test_app.py::test_a": Recording([call(answer=answer)])})


def edit(path, old, new):
    path.write_text(path.read_text().replace(old, new))


def test_update_says_whether_it_changed_the_file(path):
    assert write(path, "one") is True
    assert storage.update(path, lambda _: {}) is False
    assert storage.update(path, lambda document: dict.fromkeys(document.tests)) is True
    assert not path.exists()


def test_changes_worked_out_from_an_older_version_are_refused(path):
    write(path, "one")
    seen = storage.read_document(path)
    write(path, "two")
    with pytest.raises(CassetteError, match="changed meanwhile"):
        storage.update_if_unchanged(seen, dict.fromkeys(seen.tests))
    assert load(path).calls[0].text == "two"
    storage.update_if_unchanged(storage.read_document(path), dict.fromkeys(seen.tests))
    assert not path.exists()


def test_a_file_is_parsed_once_until_it_changes(path, monkeypatch):
    write(path, "first")
    monkeypatch.setattr(storage, "real_time", lambda: path.stat().st_ctime + 60)
    assert storage.read_document(path) is storage.read_document(path)
    edit(path, "first", "the second")
    assert load(path).calls[0].text == "the second"


@pytest.mark.parametrize(("changed_at", "age"), [(1000.5, 0.01), (1000, 1.5)], ids=["fine clock", "whole seconds"])
def test_an_edit_within_one_tick_of_the_file_systems_clock_is_seen(changed_at, age, path, monkeypatch):
    def fstat(descriptor):
        times = dict.fromkeys(("st_mtime", "st_ctime"), changed_at)
        times |= dict.fromkeys(("st_mtime_ns", "st_ctime_ns"), int(changed_at * 10**9))
        return SimpleNamespace(st_ino=1, st_size=os.fstat(descriptor).st_size, **times)

    write(path, "first")
    monkeypatch.setattr(storage, "os", SimpleNamespace(fstat=fstat))
    monkeypatch.setattr(storage, "real_time", lambda: changed_at + age)
    assert load(path).calls[0].text == "first"
    edit(path, "first", "later")
    assert load(path).calls[0].text == "later"


def test_a_file_over_the_limit_is_not_read(path, monkeypatch):
    write(path, "one")
    monkeypatch.setattr(storage, "MAX_FILE_BYTES", path.stat().st_size - 1)
    with pytest.raises(CassetteFormatError, match="larger than") as raised:
        load(path)
    assert raised.value.path == path
    monkeypatch.setattr(storage, "MAX_FILE_BYTES", path.stat().st_size)
    assert load(path).calls[0].text == "one"


def test_a_file_over_the_limit_is_not_written(path, monkeypatch):
    write(path, "one")
    before = path.read_bytes()
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", len(before))
    with pytest.raises(CassetteError, match="was not written"):
        write(path, "a longer answer")
    assert path.read_bytes() == before


def test_missing_folders_are_made(gpt, tmp_path):
    with llm_cassette(path := tmp_path / "a/b/c/test.yaml", mode="record"):
        ask(gpt)
    assert load(path).calls[0].text == "Answer 1."


def test_a_damaged_payload_is_written_again(server, http, record, path):
    picture = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(4000)
    server.script(Reply(picture), Reply(picture))
    with llm_cassette(path.with_name("other.yaml"), mode="record"):
        http.get("/picture")
    (blob,) = path.parent.glob("blobs/*.png")
    blob.write_bytes(b"damaged")
    with record():
        http.get("/picture")
    assert blob.read_bytes() == picture
