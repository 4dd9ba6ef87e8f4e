"""What is stored of a message, and what must never be."""

import base64
import json
import pickle
import random
import re
from contextlib import suppress

import grpc
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmcassette import CassetteError
from llmcassette.base.api_keys import PLACEHOLDER
from llmcassette.interception.grpc_calls import opaque, protobuf
from llmcassette.interception.grpc_calls.deltas import convert_all
from llmcassette.interception.grpc_calls.messages import Codec
from tests.grpc_calls.shop import KINDS, Note, ask, stub

KEY = "k3y-Zq7wP0o9Lm2Xc4Vb6Nn8Tt1"


def with_unknown(note, number, text):
    note.MergeFromString(opaque.from_json({"fields": [{"number": number, "bytes": {"value": text}}]}))
    return note


def stored_form(note):
    codec = Codec("/shop.Desk/unary_unary", Note.SerializeToString, None)
    return json.loads(codec.request_json(codec.serialize(note)))


JSON = st.recursive(
    st.none() | st.booleans() | st.text() | st.floats(-1e9, 1e9), lambda inner: st.lists(inner, max_size=2)
)
PLAIN_FIELDS = {
    "text": st.text(),
    "count": st.integers(-(2**63), 2**63 - 1),
    "size": st.integers(0, 2),
    "data": st.binary(),
    "vector": st.lists(st.floats(width=32, allow_nan=False), max_size=20),
    "flags": st.dictionaries(st.integers(-9, 9), st.booleans()),
    "extra": st.dictionaries(st.text(), JSON, max_size=2),
    "at": st.fixed_dictionaries({"seconds": st.integers(0, 2**32), "nanos": st.integers(0, 10**9 - 1)}),
    "price": st.floats(allow_nan=False) | st.just(float("nan")),
}
PLAIN_NOTES = st.fixed_dictionaries({}, optional=PLAIN_FIELDS).map(lambda fields: Note(**fields))
INNER_NOTES = PLAIN_NOTES | st.builds(with_unknown, PLAIN_NOTES, st.integers(20, 9000), st.text())
NOTES = st.builds(
    Note, parts=st.lists(INNER_NOTES, max_size=2), by_name=st.dictionaries(st.text(), INNER_NOTES, max_size=2)
)


@settings(max_examples=40)
@given(NOTES)
def test_any_message_survives_as_json(note):
    data = note.SerializeToString()
    text = json.dumps(stored_form(note), allow_nan=False)
    assert protobuf.are_equal(Note.DESCRIPTOR, data, protobuf.from_json(Note.DESCRIPTOR, json.loads(text)))


@given(
    st.binary(), st.binary(), st.sampled_from([bytes, pickle.dumps, lambda data: Note(data=data).SerializeToString()])
)
def test_any_bytes_survive_and_show_their_text(before, after, pack):
    data = pack(before + KEY.encode() + after)
    text = json.dumps(opaque.to_json(data))
    assert KEY in text and opaque.from_json(json.loads(text)) == data


@pytest.mark.parametrize("start", [b"", b"\x08\x01"])
def test_a_secret_that_reads_as_the_wire_format_by_chance_stays_whole(start):
    secret = b"h1x2H3X4p5P6h7x8"  # each letter is a tag, and each digit its number
    assert secret.decode() in json.dumps(opaque.to_json(start + secret + b"\n\x00"))


def test_short_text_shows_in_a_large_pickle_and_an_image_stays_whole():
    rows = pickle.dumps([(number, f"078-05-{number:04}") for number in range(5000)])
    assert "078-05-1120" in json.dumps(opaque.to_json(rows))
    assert isinstance(opaque.to_json(random.Random(1).randbytes(200_000)), str)


def test_it_reads_well():
    note = Note(
        count=2**60, size="LARGE", vector=[0.1], data=b"\xff\x00", at={"seconds": 86400}, extra={"b": 1, "a": 2}
    )
    note.packed.Pack(Note(text="inside"))
    stored = stored_form(note)
    assert stored == {
        "count": 2**60,
        "size": "LARGE",
        "data": "/wA=",
        "vector": [0.1],
        "extra": {"a": 2, "b": 1},
        "at": "1970-01-02T00:00:00Z",
        "packed": {"@type": "type.googleapis.com/shop.Note", "text": "inside"},
    }
    assert list(stored["extra"]) == ["a", "b"]
    assert Note.FromString(protobuf.from_json(Note.DESCRIPTOR, stored)) == note


@pytest.mark.parametrize(
    "note",
    [
        Note(at={"seconds": 2**60}),
        Note(extra={"a": float("nan")}),
        Note(packed={"type_url": "a/b.C", "value": b"\x01"}),
    ],
)
def test_what_json_cannot_say_survives_too(note):
    codec, data = Codec("/a.B/C", None, Note.FromString), note.SerializeToString()
    assert codec.response_bytes(codec.response_json(data)) == data


@pytest.mark.parametrize("field", ["text", "data", "size", "count", "by_name"])
@settings(max_examples=20)
@given(st.lists(st.text(max_size=3) | st.sampled_from(["a", " é", "x" * 200]), min_size=3, max_size=6))
def test_the_shortcut_for_long_streams_changes_nothing(field, texts):
    def note(text):
        values = {"data": text.encode("utf-16"), "size": len(text) % 2, "count": len(text), "by_name": {text: Note()}}
        return Note(parts=[Note(**{field: values.get(field, text)})], password="same")

    codec, notes = Codec("/a.B/C", None, Note.FromString), [*map(note, texts * 20), Note(text="the last")]
    payloads = [codec.response_json(one.SerializeToString()) for one in notes]
    assert list(map(Note.FromString, convert_all(codec.response_bytes, payloads))) == notes


def test_unknown_fields_count_in_the_key_and_replay(desk, shop, record, replay):
    shop.respond = lambda notes, context: notes
    note = Note(parts=[with_unknown(Note(text="tea"), 99, "from a newer stub")])
    for block in (record, replay):
        with block():
            assert desk.unary_unary(note).SerializeToString() == note.SerializeToString()
    with pytest.raises(CassetteError, match="newer"), replay(), suppress(grpc.RpcError):
        desk.unary_unary(Note(parts=[with_unknown(Note(text="tea"), 99, "from an older stub")]))


def test_a_stub_with_its_own_functions_still_has_readable_messages(shop, record, replay, path):
    with grpc.insecure_channel(shop.target) as channel:
        codecs = (lambda note: note.SerializeToString(), lambda data: Note.FromString(data).text)
        for block in (record, replay):
            with block():
                assert channel.unary_unary("/shop.Desk/unary_unary", *codecs)(Note(text="tea")) == "tea is 1"
    assert '{"text": "tea is 1"}' in path.read_text()


def assert_not_on_disk(path):
    written = b"".join(one.read_bytes() for one in path.parent.rglob("*") if one.is_file())
    in_base64 = [base64.b64encode(b"x" * shift + KEY.encode())[4:-4] for shift in range(3)]
    assert b"REDACTED" in written and not any(form in written for form in [KEY.encode(), *in_base64])


def packed(note):
    holder = Note()
    holder.packed.Pack(note)
    return holder


HIDING_PLACES = {
    "text": Note(text=f"Use {KEY} here"),
    "bytes": Note(data=KEY.encode()),
    "binary": Note(data=b"\xff\x00" + KEY.encode() + b"\xfe"),
    "unknown field": with_unknown(Note(), 99, KEY),
    "any": packed(Note(text=KEY)),
    "map": Note(by_name={KEY: Note()}),
}


@pytest.mark.parametrize("has_descriptor", [True, False])
@pytest.mark.parametrize("place", HIDING_PLACES)
def test_a_secret_is_found_anywhere_in_a_message(place, has_descriptor, shop, record, replay, path):
    shop.respond, note = lambda notes, context: notes, HIDING_PLACES[place]
    with grpc.insecure_channel(shop.target) as channel:
        for block in (record, replay):
            with block():
                metadata = [("authorization", f"Bearer {KEY}")]
                if has_descriptor:
                    echo = stub(channel).unary_unary(note, metadata=metadata)
                else:
                    echo = Note.FromString(channel.unary_unary("/a.B/C")(note.SerializeToString(), metadata=metadata))
    assert b"__REDACTED_1__" in echo.SerializeToString()
    assert_not_on_disk(path)


def test_a_field_is_judged_by_its_name_and_a_dummy_matches(desk, record, replay, path):
    with record():
        desk.unary_unary(Note(password=KEY))
    with replay():
        assert desk.unary_unary(Note(password="dummy")).text == " is 1"
    assert_not_on_disk(path)


def test_a_redacted_number_replays_as_zero(desk, shop, record, replay):
    shop.respond = lambda notes, context: iter([Note(text="card", count=4111111111111111)])
    with record(redact=[re.compile(r"\d{16}")]):
        desk.unary_unary(Note())
    with replay():
        assert desk.unary_unary(Note()) == Note(text="card")


def with_credentials(shop, token):
    credentials = grpc.access_token_call_credentials(token)
    return grpc.secure_channel(
        shop.secure_target, grpc.composite_channel_credentials(grpc.local_channel_credentials(), credentials)
    )


@pytest.mark.parametrize("kind", KINDS)
def test_call_credentials_are_never_stored_and_replay_needs_none(kind, shop, record, replay, path):
    def respond(notes, context):
        list(notes)
        details = Note(text=f"{KEY} has expired").SerializeToString()
        context.set_trailing_metadata([("grpc-status-details-bin", details), ("sent", KEY)])
        context.abort(grpc.StatusCode.UNAUTHENTICATED, f"{KEY} has expired")

    shop.respond = respond
    with record(), with_credentials(shop, KEY) as channel, suppress(grpc.RpcError):
        ask(stub(channel), kind, "tea")
    with replay(), grpc.insecure_channel(shop.secure_target) as channel, pytest.raises(grpc.RpcError) as failed:
        ask(stub(channel), kind, "tea")
    details = Note.FromString(dict(failed.value.trailing_metadata())["grpc-status-details-bin"])
    assert failed.value.details() == details.text == "__REDACTED_1__ has expired"
    assert shop.metadata[0]["authorization"] == f"Bearer {KEY}"
    assert_not_on_disk(path)


def test_a_placeholder_in_call_credentials_is_not_sent(shop, record):
    with pytest.raises(CassetteError, match="placeholder"), record(), with_credentials(shop, PLACEHOLDER) as channel:
        with suppress(grpc.RpcError):
            ask(stub(channel), "unary_unary", "tea")
    assert shop.methods == []
