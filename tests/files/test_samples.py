"""The samples under `formats/` are frozen, and together they show all that the format can hold."""

import hashlib
import json
import re
from pathlib import Path

import jsonschema
import pytest
import yaml

from llmcassette.files.format.blobs import BLOB_NAME
from llmcassette.files.format.directives import _DIRECTIVE_KEY
from llmcassette.files.format.schema import FORMAT_VERSION
from llmcassette.files.storage import read_document

FORMATS = Path(__file__).parents[1] / "formats"
SCHEMA = json.loads((Path(__file__).parents[2] / "docs/cassette.schema.json").read_text())
SAMPLES = sorted(path for path in FORMATS.glob("[0-9]*/*") if path.suffix in (".yaml", ".json"))


def choices(pattern):
    """The words of the last `(a|b|c)` in a regular expression."""
    return re.findall(r"\((?:\?:)?([^()]*\|[^()]*)\)", pattern)[-1].split("|")


# Each is searched for in the samples' JSON.
FORMS = {
    **{f"${name}": rf'\{{"\${name}": ' for name in choices(_DIRECTIVE_KEY.pattern)},
    **{f"a .{suffix} payload": rf'"\$blob": "[^"]*\.{suffix}\b' for suffix in choices(BLOB_NAME.pattern)},
    **{
        f"the mask {mask}": rf'"mask": "{mask}"'
        for mask in choices(SCHEMA["$defs"]["StoredMask"]["properties"]["mask"]["pattern"])
    },
    "$name": r'"id": "\$id"',
    "$same: all": r'"\$same": "all"',
    "$same: items": r'"\$same": "items"',
    "$same: 4-7": r'"\$same": "\d+-\d+"',
    "$same: request.FIELD": r'"\$same": "request\.\w+"',
    "$json: text": r'"\$json": "',
    "$json: pairs": r'"\$json": \{"pairs"',
    "$blob: NAME": r'"\$blob": "\w+\.\w+"',
    "$blob: PREFIXbase64(NAME)": r'"\$blob": "data:[^"]+base64\(',
    "$blob: base64url(NAME)": r'"\$blob": "base64url\(',
    "an escaped key": r'"\$\$same": ',
    "an escaped string": r'"\$\$id"',
    "a hole for noise": r"\{\{id\}\}",
    "a hole for a request's field": r"\{\{request\.\w+\}\}",
    "a run in `each`": r'"each": "[^"]*\*\d',
    "a run in `order`": r'"order": "[^"]*x\d',
    "Bedrock's inner JSON": r'"bytes\\":base64\(',
    "a variant": r' \(variant 2\)": \{',
    "a recording with no owner": r'"\*": \{',
    "client_frames": r'"client_frames": ',
    "earlier_frames": r'"earlier_frames": ',
    "a secret's placeholder": r"__REDACTED_1__",
}


@pytest.fixture(scope="module")
def stored():
    parse = {".json": json.loads}
    return [parse.get(path.suffix, yaml.safe_load)(path.read_text(encoding="utf-8")) for path in SAMPLES]


def words_of(field):
    """The fixed values of a field. The writer leaves a default out, so no sample can show that one."""
    words = [word for option in field.get("anyOf", [field]) for word in option.get("enum", ())]
    return set(words) - {field.get("default")}


def parts_in(value, schema):
    """Each `Model.field` and `Model.field: word` that `value` has."""
    if "$ref" in schema:
        model = schema["$ref"].rpartition("/")[2]
        fields = SCHEMA["$defs"][model]["properties"]
        if isinstance(value, dict) and value.keys() <= fields.keys():  # or it is another member of a union
            for name, child in value.items():
                yield f"{model}.{name}"
                yield from (f"{model}.{name}: {word}" for word in words_of(fields[name]) if word == child)
                yield from parts_in(child, fields[name])
    for option in schema.get("anyOf", ()):
        yield from parts_in(value, option)
    if isinstance(value, list) and "items" in schema:
        for item in value:
            yield from parts_in(item, schema["items"])
    if isinstance(value, dict) and isinstance(each := schema.get("additionalProperties"), dict):
        for child in value.values():
            yield from parts_in(child, each)


def test_each_field_and_fixed_value_of_the_schema_is_in_a_sample(stored):
    wanted = {
        part
        for model, schema in SCHEMA["$defs"].items()
        for name, field in schema["properties"].items()
        for part in (f"{model}.{name}", *(f"{model}.{name}: {word}" for word in words_of(field)))
    }
    found = {part for file in stored for part in parts_in(file["tests"], SCHEMA["properties"]["tests"])}
    assert not wanted - found, f"no sample has {sorted(wanted - found)}"
    assert {"Counter.counts_from", "StoredClosing.by: network"} <= wanted
    assert {file["llmcassette"] for file in stored} == set(range(1, FORMAT_VERSION + 1))
    assert {name for file in stored for name in file} == SCHEMA["properties"].keys()


def test_each_directive_is_in_a_sample(stored):
    text = json.dumps(stored)
    missing = [form for form, pattern in FORMS.items() if not re.search(pattern, text)]
    assert not missing, f"no sample has {missing}"


def test_each_sample_meets_the_schema_and_opens_whole(stored):
    validator = jsonschema.Draft202012Validator(SCHEMA)
    for path, file in zip(SAMPLES, stored, strict=True):
        validator.validate(file)
        assert file["llmcassette"] == int(path.parent.name)
        calls = {test: len(recording.exchanges) for test, recording in read_document(path).recordings.items()}
        assert calls == {test: len(entry["calls"]) for test, entry in file["tests"].items()}, path.name


def test_no_sample_has_changed():
    """Users' files look like these for ever. Add a new file and its line to SHA256SUMS; never change a line."""
    pinned = dict(line.split()[::-1] for line in (FORMATS / "SHA256SUMS").read_text().splitlines())
    files = [path for path in FORMATS.glob("[0-9]*/**/*") if path.is_file()]
    found = {path.relative_to(FORMATS).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    assert found == pinned
