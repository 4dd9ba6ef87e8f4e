"""A recording's id reads as its parts, and is written back as it was."""

import random

import pytest

from llmcassette.base.exchange import Recording
from llmcassette.base.ids import RecordingId
from llmcassette.files.format.document import Document
from tests.support.building import call

SPELLINGS = {
    "tests/test_shop.py::test_refund": ("tests/test_shop.py", "test_refund"),
    "t.py::TestShop::test_refund[euro]#client#2 (variant 3)": ("t.py", "TestShop::test_refund[euro]", "client", 2, 3),
    "t.py::test_a#12": ("t.py", "test_a", "", 12),
    "t.py::test_a#v2": ("t.py", "test_a", "v2"),
    "t.py::test_a (variant 2)": ("t.py", "test_a", "", 1, 2),
    "t.py::test_a[issue#2]": ("t.py", "test_a[issue#2]"),
    "t.py::test_a[::1 (variant 2)]": ("t.py", "test_a[::1 (variant 2)]"),
    "c#/t.py::test_a[two\nlines]#2": ("c#/t.py", "test_a[two\nlines]", "", 2),
    "<stdin>::<module>": ("<stdin>", "<module>"),
    "*": ("", "*"),
    "* (variant 2)": ("", "*", "", 1, 2),
}
PIECES = [*"#:[]() \n*012aé٣", "::", "t.py::", "#1", "#2", "#02", "#db", " (variant 1)", " (variant 2)", "9" * 10]


@pytest.mark.parametrize("text", SPELLINGS)
def test_the_parts_of_a_real_id(text):
    parts = RecordingId(*SPELLINGS[text])
    assert (RecordingId.parse(text), str(parts)) == (parts, text)


def test_any_text_is_written_back_as_it_was():
    chance = random.Random(0)
    for _ in range(5000):
        text = "".join(chance.choices(PIECES, k=chance.randrange(8)))
        assert str(RecordingId.parse(text)) == text


def test_the_function_and_its_case():
    parsed = RecordingId.parse("t.py::TestShop::test_refund[a::b[0]]#client#2 (variant 3)")
    assert (parsed.function, parsed.case) == ("test_refund", "a::b[0]")
    assert str(parsed.first_variant) == "t.py::TestShop::test_refund[a::b[0]]#client#2"
    assert str(parsed.first_block) == "t.py::TestShop::test_refund[a::b[0]]#client"
    assert str(parsed.owner) == "t.py::TestShop::test_refund[a::b[0]]"


def test_a_document_tells_blocks_and_variants_from_other_tests(path):
    own = ["t.py::a", "t.py::a (variant 2)", "t.py::a (variant 3)", "t.py::a#2", "t.py::a#2 (variant 2)"]
    others = ["t.py::a#client", "t.py::a#client#2", "t.py::a[#2]", "t.py::ab#2"]
    document = Document(path, {}).replacing(dict.fromkeys(own + others, Recording([call()])))
    assert document.blocks_of("t.py::a") == own
    assert document.replacing({own[1]: Recording([call()])}).tests == document.tests
    assert document.replacing({own[0]: Recording([call()])}).blocks_of("t.py::a") == [own[0], *own[3:]]
