"""Anything survives a write and a read, however the file is saved in between."""

import base64
import json
import random
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pydantic
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import workloads
from llmcassette.base import streams
from llmcassette.base.bodies import decode_response_body, encode_body
from llmcassette.base.exchange import Exchange, Recording, Request, Response
from llmcassette.files.format import yaml_reader
from llmcassette.files.format.codec import RecordingPacker
from llmcassette.files.format.comments import comments_in
from llmcassette.files.format.document import Document
from llmcassette.files.format.own_layout import read_own_layout
from tests.support.strategies import AWKWARD, json_values, texts

URL = "http://127.0.0.1/v1/chat/completions"
SCHEMA = json.loads((Path(__file__).parents[2] / "docs/cassette.schema.json").read_text())
AS_PEOPLE_SAVE_IT = {
    "as written": lambda content: content,
    "CRLF and a BOM": lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"),
    "whitespace fixed": lambda content: b"\n".join(line.rstrip() for line in content.split(b"\n")).rstrip(),
    "commented": lambda content: b"---\n# reviewed\n" + content,
    "dumped again": lambda content: yaml.safe_dump(yaml.safe_load(content), sort_keys=False, width=40).encode(),
}


def chat(body, response=None):
    return Exchange(Request("POST", URL, {}, {"model": "m", "messages": [], **body}), Response(200, {}, response))


def write(*exchanges, name="a.yaml"):
    return Document(Path(name), {}).replacing({"test": Recording(list(exchanges))})


def read(document, content=None):
    parsed = Document.parse(document.path, content or document.content, document.new_blobs.__getitem__)
    return parsed.recording("test").exchanges


def bodies(exchanges):
    return repr([(exchange.request.body, exchange.response.body) for exchange in exchanges])


@given(st.lists(json_values, min_size=1, max_size=3))
def test_any_json_survives(values):
    exchanges = [chat({"value": value, "id": value}, [value, {"created": value}]) for value in values]
    document = write(*exchanges)
    for save in AS_PEOPLE_SAVE_IT.values():
        assert bodies(read(document, save(document.content))) == bodies(exchanges)
    assert bodies(read(write(*exchanges, name="a.json"))) == bodies(exchanges)
    assert repr(read_own_layout(document.content)[0]) == repr(yaml.safe_load(document.content))


@pytest.mark.parametrize("text", AWKWARD, ids=ascii)
def test_text_stays_text(text):
    forms = [text, f"a{text}", f"{text}a", f"a\n{text}\nb", f"{text}\n{text}", f"{text * 30}\n"]
    exchanges = [
        chat({"list": forms, "turn": {"role": form}, "keys": dict.fromkeys(forms, form)}, form) for form in forms
    ]
    document = write(*exchanges)
    assert repr(read_own_layout(document.content)[0]) == repr(yaml.safe_load(document.content))
    for save in AS_PEOPLE_SAVE_IT.values():
        assert bodies(read(document, save(document.content))) == bodies(exchanges)


@given(
    st.lists(st.tuples(st.sampled_from(["add", "drop", "edit", "grow"]), st.integers(0, 9), json_values), max_size=8)
)
def test_any_history_survives_being_said_once(edits):
    messages, exchanges = [], []
    for edit, place, value in edits:
        place = place % len(messages) if messages else None
        if edit == "add" or place is None:
            messages = [*messages, {"content": "long " * 30, "value": value}]
        else:
            old = messages[place]
            new = {"drop": [], "edit": [old | {"value": value}], "grow": [old | {"content": old["content"] + "more"}]}[
                edit
            ]
            messages = [*messages[:place], *new, *messages[place + 1 :]]
        exchanges.append(
            chat(
                {"messages": messages, "k" * 200: messages} if place == 3 else {"messages": messages},
                {"messages": messages[:2]},
            )
        )
    assert bodies(read(write(*exchanges))) == bodies(exchanges)


events = st.builds(
    lambda value, number, ascii_only, head: (
        head + json.dumps({"id": "chatcmpl-12345678", "delta": value, "n": number}, ensure_ascii=ascii_only)
    ),
    texts | json_values,
    st.integers(0, 3),
    st.booleans(),
    st.sampled_from(["data: ", "event: a\ndata: "]),
)


@given(
    st.lists(events | texts, min_size=1, max_size=12),
    st.sampled_from(["\n\n", "\r\n\r\n", "\n"]),
    st.sampled_from(["text/event-stream", "application/x-ndjson"]),
    st.integers(0, 9),
)
def test_any_stream_survives_byte_for_byte(events, separator, content_type, cut):
    content = "".join(event + separator for event in events).encode("utf-8", "surrogatepass")
    content = content[: max(1, len(content) - cut)]
    (exchange,) = read(write(chat({}, decode_response_body(content_type, content))))
    assert b"".join(encode_body(exchange.response.body)) == content


@given(st.lists(st.text(), min_size=1, max_size=5), st.integers(0, 3))
def test_any_aws_stream_survives_byte_for_byte(pieces, cut):
    content = b"".join(
        streams.encode(f':event-type=chunk\n\n{{"bytes":base64({json.dumps({"text": piece})})}}') for piece in pieces
    )
    content = content[: len(content) - cut]
    (exchange,) = read(write(chat({}, decode_response_body("application/vnd.amazon.eventstream", content))))
    assert b"".join(encode_body(exchange.response.body)) == content


@given(st.data())
def test_the_short_cut_agrees_with_pyyaml_or_gives_up(data):
    text = write(
        chat({"messages": [{"role": "a", "content": data.draw(texts)}], "value": data.draw(json_values)})
    ).content.decode()
    at = data.draw(st.integers(0, len(text)))
    content = (
        text[:at]
        + data.draw(st.sampled_from(["", " # a", "\n  # a\n", "\n\n", *AWKWARD]))
        + text[at + data.draw(st.integers(0, 2)) :]
    ).encode("utf-8", "replace")
    try:
        quick, has_comments = read_own_layout(content)
    except ValueError:
        return
    assert quick == yaml_reader.read_yaml(content)
    assert has_comments == bool(comments_in(content))


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_the_short_cut_reads_comments_and_crlf(line_end):
    clean = write(chat({"messages": [{"role": "user", "content": "# A heading\nRoom #1"}]}, "Hello.")).content
    edited = b"\xef\xbb\xbf---\n" + clean.replace(b"        response:", b"\n  # Checked.\n        response:")
    edited = edited.replace(b"status: 200", b"status: 200  # fine").replace(b"\n", line_end)
    assert read_own_layout(clean) == (yaml.safe_load(clean), False)
    assert read_own_layout(edited) == (yaml.safe_load(clean), True)


def exchanges_of(workload):
    return [
        Exchange(
            Request("POST", one.url, {}, json.loads(one.request)),
            Response(200, {}, decode_response_body(one.response_type, one.response)),
        )
        for one in workload
    ]


@given(st.lists(st.tuples(st.integers(0, 8), st.lists(st.integers(0, 7), unique=True), st.booleans()), max_size=5))
def test_saving_in_steps_gives_the_same_file_and_payloads_as_saving_once(steps):
    pictures = [chat({}, bytes([number]) * 3000) for number in (0, 1, 1)]
    pool = [*exchanges_of(workloads.agent()[:5]), *pictures]
    packer, document, exchanges, on_disk = RecordingPacker(), Document(Path("a.yaml"), {}), [], set()
    for kept, added, is_deleted in steps:
        exchanges = list(dict.fromkeys([*exchanges[:kept], *(pool[number] for number in added)]))
        if is_deleted:
            document, on_disk = Document(document.path, {}), set()
        document = document.replacing({"test": Recording(exchanges)}, packer)
        on_disk = (on_disk | document.new_blobs.keys()) & document.blob_names()
        at_once = write(*exchanges)
        assert (document.content, on_disk) == (at_once.content, at_once.new_blobs.keys())


def test_an_agent_says_each_thing_once():
    exchanges = exchanges_of(workloads.agent())
    text = write(*exchanges).content.decode()
    assert [
        text.count(part) for part in (workloads.prose(30, 13), workloads.prose(3, 20), workloads.prose("result 0", 30))
    ] == [1, 1, 1]


def test_interleaved_conversations_and_sliding_windows_say_each_thing_once():
    turns = {name: [{"content": f"{name} {n} " * 40} for n in range(12)] for name in "abcdefghijkl"}
    exchanges = [
        chat({"messages": [{"content": "rules " * 99}, *turns[name][max(0, n - 4) : n]]})
        for n in range(1, 13)
        for name in turns
    ]
    text = write(*exchanges).content.decode()
    assert {text.count(turn["content"].strip()) for history in turns.values() for turn in history} == {1}


def test_instructions_that_a_response_repeats_are_said_once():
    instructions = "Follow the rules. " * 20
    echo = json.dumps({"response": {"instructions": instructions}}, separators=(",", ":"))
    streamed = decode_response_body("text/event-stream", f"data: {echo}\n\n".encode() * 2)
    exchanges = [chat({"instructions": instructions}, body) for body in ({"instructions": instructions}, streamed)]
    assert write(*exchanges).content.decode().count(instructions.strip()) == 1
    assert bodies(read(write(*exchanges))) == bodies(exchanges)


def test_a_stream_reads_as_its_text_and_is_small():
    (original,) = workloads.stream()
    content = write(*exchanges_of([original])).content
    assert workloads.prose(0, 497).encode() in content
    assert len(content) < 0.1 * len(original.response)


def test_booleans_as_other_tools_spell_them():
    exchanges = [chat({"messages": [{"role": "a", "on": True, "off": False, "none": None}]})]
    content = write(*exchanges).content.replace(b"true", b"True").replace(b"false", b"FALSE").replace(b"null", b"Null")
    assert bodies(read(write(*exchanges), content)) == bodies(exchanges)


def test_a_prompt_with_trailing_spaces_keeps_a_line_for_each_line():
    text = write(chat({"system": "First 🚲  \n  second\nthird"})).content.decode()
    assert re.search(r'system: "First 🚲  \\n\\\n +\\  second\\n\\\n +third"', text)


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
@pytest.mark.parametrize("prefix", ["", "data:image/png;base64,"])
def test_a_large_payload_goes_to_one_file_beside_the_cassette(prefix, encode):
    picture = b"\x89PNG\r\n\x1a\n\0" + random.Random(0).randbytes(3_000_001)
    exchanges = [chat({"image": prefix + encode(picture).decode(), "n": n}, picture) for n in range(2)]
    document = write(*exchanges)
    assert (list(document.new_blobs.values()), document.blob_names()) == ([picture], set(document.new_blobs))
    assert len(document.content) < 1500
    assert bodies(read(document)) == bodies(exchanges)


@pytest.mark.parametrize(
    "text",
    ["A" * 40_001, "A" * 40_002 + "B=", "QQ==" * 10_000, "A" * 40_000 + "-+AA", "A" * 40_000 + " é"],
    ids=range(5),
)
def test_what_only_resembles_base64_survives(text):
    assert read(write(chat({"text": text})))[0].request.body["text"] == text


def test_the_same_result_without_libyaml(monkeypatch):
    document = write(*exchanges_of(workloads.agent()[:3] + workloads.stream()), chat({}, "word " * 500_000))
    monkeypatch.setattr(yaml_reader, "_Parser", yaml.BaseLoader)
    assert bodies(read(document, b"# by the slow parser\n" + document.content)) == bodies(read(document))


@pytest.mark.skipif(pydantic.VERSION.startswith("2.10."), reason="it words the same schema in another way")
def test_the_published_schema_is_current():
    generated = subprocess.check_output([sys.executable, "-m", "llmcassette.files.format.schema"])
    assert json.loads(generated) == SCHEMA, "run `make schema`"


def test_the_published_schema_accepts_what_is_written():
    jsonschema.validate(
        yaml.safe_load(write(*exchanges_of(workloads.agent()[:3] + workloads.stream())).content), SCHEMA
    )
