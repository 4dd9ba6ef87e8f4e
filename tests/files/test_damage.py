"""A damaged file gets its own clear message, quickly, and is never taken for empty."""

import subprocess
import sys

import pytest

from llmcassette import CassetteFormatError, llm_cassette, load
from tests.support.apps import ask, stream
from tests.support.server import Reply

ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
DAMAGE = {
    "empty": (lambda text: "", "is empty", None),
    "truncated at a line": (lambda text: text[: text.index("        meta")], "is truncated", None),
    "truncated in a quote": (lambda text: text[: text.index("{{content}}")], "is truncated", "- template"),
    "conflict": (
        lambda text: text.replace("    calls:", "<<<<<<< HEAD\n    calls:\n=======\n>>>>>>> b"),
        "merge conflict",
        "<<<<<<<",
    ),
    "merged twice": (
        lambda text: text.replace("    calls:", "    calls: []\n    calls:"),
        "appears twice",
        "    calls:\n",
    ),
    "LFS": (
        lambda text: "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n",
        "git lfs pull",
        "version",
    ),
    "newer": (
        lambda text: text.replace("llmcassette: 3", "llmcassette: 4"),
        "version 4.*Upgrade llmcassette",
        "llmcassette",
    ),
    "not ours": (lambda text: "- a list\n", "not an llmcassette file", "- a list"),
    "not YAML at all": (
        lambda text: "[tool.llmcassette]\nrepeat = true\n",
        "not an llmcassette file. Check the path",
        "[tool",
    ),
    "wrong type": (
        lambda text: text.replace("status: 200", "status: fine", 1),
        r"calls\[0\]\.response\.status is not valid",
        "status: fine",
    ),
    "unknown field": (
        lambda text: text.replace("  method:", "  verb: 1\n          method:", 1),
        "verb is not a field",
        "verb",
    ),
    "python tag": (
        lambda text: text.replace("method: POST", "method: !!python/object/apply:os.getcwd []", 1),
        "YAML tag '!!python",
        "!!python",
    ),
    "alias bomb": (lambda text: text.replace("tests:", ALIAS_BOMB + "tests:"), "YAML alias", "a1:"),
    "two documents": (lambda text: f"{text}---\n{text}", "more than one", "---"),
    "deep": (
        lambda text: text.replace("content: Hello", "content: " + "[" * 10**5, 1),
        "nested more than 128|nesting depth",
        "[[[",
    ),
    "not UTF-8": (lambda text: text.replace("Hello", "Hell\udce9", 1), "not UTF-8", "Hell"),
    "edited stream": (lambda text: text.replace("text: Answer 2.", "text: Other."), "cuts make 2 pieces", None),
    "wrong framing": (
        lambda text: text.replace("framing: sse", "framing: aws").replace("data: [DONE]", "x" * 300),
        "no AWS frame",
        None,
    ),
    "unknown noise": (
        lambda text: text.replace("id: $id\n", "id: $gone\n"),
        r"\$gone is not on the call's meta line",
        "- request",
    ),
    "nothing to extend": (
        lambda text: text.replace("- request:", "- extends: -1\n        request:", 1),
        "points before",
        "- extends",
    ),
    "stream bomb": (lambda text: text.replace("times: 2", "times: 999999999999"), "unfolds to more than", None),
    "payload outside": (
        lambda text: text.replace("content: Hello", "content: {$blob: ../../secret}", 1),
        "does not name a payload",
        None,
    ),
}


@pytest.fixture
def text(gpt, record, path):
    with record():
        ask(gpt), list(stream(gpt))
    return path.read_text()


@pytest.mark.parametrize("name", DAMAGE)
def test_each_damage_has_its_own_message(name, text, path, replay, record):
    damage, cause, on_line = DAMAGE[name]
    damaged = damage(text)
    path.write_bytes(content := damaged.encode("utf-8", "surrogateescape"))
    for attempt in (lambda: load(path), replay().__enter__, record().__enter__):
        with pytest.raises(CassetteFormatError, match=cause) as raised:
            attempt()
        assert str(raised.value).startswith(f"{path}, line ")
        if on_line:
            assert raised.value.line == damaged.count("\n", 0, damaged.index(on_line)) + 1
    assert path.read_bytes() == content


@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
def test_no_truncation_goes_unnoticed(name, gpt, record, path):
    with llm_cassette(path := path.with_name(name), mode="record"):
        ask(gpt)
    content = path.read_bytes().rstrip()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(CassetteFormatError, match="truncated" if length > 30 else None):
            load(path)


def test_a_payload_file_that_is_missing_changed_or_a_pointer(server, http, record, path):
    server.script(Reply(bytes(range(256)) * 20))
    with record():
        http.get("/file")
    (blob,) = (path.parent / "blobs").iterdir()
    for content, cause in (
        (b"other", "is damaged"),
        (b"version https://git-lfs", "git lfs pull"),
        (None, "commit that folder"),
    ):
        blob.write_bytes(content) if content else blob.unlink()
        with pytest.raises(CassetteFormatError, match=cause):
            load(path)


@pytest.mark.skipif(sys.platform != "linux", reason="needs address-space limits")
def test_input_past_the_limits_is_refused_under_a_cap_on_memory_and_time(text, path):
    files = {name: DAMAGE[name][0](text) for name in ("alias bomb", "deep", "stream bomb")}
    files["foreign bomb"] = f"interactions: []\nversion: 1\n{ALIAS_BOMB}"
    files["deep.json"] = '{"llmcassette": 1, "end": true, "tests": ' + "[" * 10**6
    files["many nodes"] = "llmcassette: 1\nend: true\ntests: [" + "0," * 30_000_000 + "]\n"
    files["many lines"] = "llmcassette: 1\nend: true\ntests:\n" + "  - 0\n" * 10_000_000
    files["many.json"] = '{"llmcassette": 1, "end": true, "tests": [' + "[]," * 20_000_000 + "0]}"
    for name, content in files.items():
        path.with_name(name).write_text(content)
    with path.open("wb") as huge:
        huge.truncate(2**33)
    program = """
import resource, sys
from llmcassette import CassetteFormatError, load
resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for path in sys.argv[1:]:
    try:
        load(path)
    except CassetteFormatError as error:
        print(error.cause)
"""
    result = subprocess.run(
        [sys.executable, "-c", program, path, *map(path.with_name, files)], capture_output=True, text=True
    )
    for name in files:
        path.with_name(name).unlink()
    assert (len(result.stdout.splitlines()), result.stderr) == (len(files) + 1, "")
    assert "larger than 256 MiB" in result.stdout


@pytest.mark.parametrize("line", ['{"a": 1, "a": 2}', '[{"b": {"a": 1, "a": 1}}]', '{"a" : 1, "a": 2}'])
def test_a_key_that_appears_twice_on_one_line_is_damage(line, tmp_path):
    path = tmp_path / "a.yaml"
    path.write_text(f"llmcassette: 2\ntests:\n  t:\n    remembered:\n      x: {line}\n    calls: []\nend: true\n")
    with pytest.raises(CassetteFormatError, match="line 5: the key 'a' appears twice"):
        load(path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "llmcassette: 4\ntests: !new {}\n"),
        ("a.yaml", "tests: {}\nnotes: " + "x" * 5000 + "\nllmcassette: 4\n"),
        ("a.json", '{"end": true, "later": "' + "x" * 5000 + '", "llmcassette": 4}'),
    ],
    ids=["new syntax", "version last", "sorted JSON"],
)
def test_a_newer_file_says_to_upgrade_and_never_to_delete(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(CassetteFormatError, match="Upgrade llmcassette") as raised:
        load(tmp_path / name)
    assert "delete" not in raised.value.cause
