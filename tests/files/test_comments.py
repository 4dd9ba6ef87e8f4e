"""A comment stays until the recording that it stands in is replaced."""

from dataclasses import replace

import pytest
import yaml

from llmcassette.base.exchange import Exchange, Recording, Request, Response
from llmcassette.files.storage import read_document, update

TEXT = "Première ligne 😀\n# A heading, and no comment\nLast line"


def recording(*answers):
    asked = Request("POST", "http://localhost/#a", body={"text": TEXT})
    return Recording([Exchange(asked, Response(200, body={"say": f"{one} # too"})) for one in answers])


def change(path, **tests):
    update(path, lambda _: tests)
    return [line.strip() for line in path.read_text(encoding="utf-8").splitlines()]


def comments(lines):
    return [line for line in lines if line.startswith("#") and "heading" not in line]


@pytest.fixture
def commented(path):
    change(path, a=recording("one", "two"), b=recording("three"))
    text = path.read_text(encoding="utf-8").replace("  b:\n", "      # end of a\n  # above b\n  b:\n")
    text = text.replace('"two # too"}}', '"two # too"}}  # beside two').replace("|-", "|- # on a block", 1)
    path.write_text(f"# top\n{text}# bottom\n", encoding="utf-8")
    return path


ALL = ["# top", "# on a block", "# beside two", "# end of a", "# above b", "# bottom"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n  ", "\n    "),
    ],
    ids=["as it is", "from Windows", "bare CR", "indented more"],
)
def test_they_outlive_other_tests_recordings(saved, commented):
    before = yaml.safe_load(commented.read_bytes())["tests"]
    commented.write_bytes(saved(commented.read_text(encoding="utf-8")).encode())
    for answer in ("four", "five"):
        lines = change(commented, c=recording(answer))
        assert comments(lines) == ALL
    assert "two" in lines[lines.index("# beside two") + 1] and lines[lines.index("# above b") + 1] == "b:"
    assert yaml.safe_load(commented.read_bytes())["tests"].items() >= before.items()


def test_only_those_of_a_replaced_call_go(commented):
    assert comments(change(commented, a=recording("one", "2"), b=recording("3"))) == [*ALL[:2], *ALL[4:]]
    assert comments(change(commented, b=None)) == ["# top", "# on a block", "# bottom"]


def test_a_new_date_or_label_replaces_nothing(commented):
    old = read_document(commented).recording("a")
    renewed = Recording([replace(one, recorded="2030-01-01T00:00:00Z") for one in old.exchanges], varies={"x": 1})
    assert comments(change(commented, a=renewed)) == ALL
