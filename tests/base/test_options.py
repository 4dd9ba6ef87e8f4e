"""Options, modes and arguments that are wrong get one clear error."""

import contextlib
import re

import pytest

from llmcassette import CassetteConfigError, CassetteError, llm_cassette, load
from llmcassette.base.options import parse_options
from llmcassette.base.project import project_options


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (
            {"mode": "once"},
            "Unknown mode 'once' in llm_cassette(mode=...). The modes are replay, record, missing, verify, live.",
        ),
        ({"mode": True}, "Unknown mode True"),
        ({"ignroe": []}, "Unknown option 'ignroe' in llm_cassette(...). Did you mean 'ignore'?"),
        ({"match_on": []}, "The options are dir, ignore"),
        ({"repeat": "yes"}, "'yes' is not valid. It takes True or False."),
        ({"on_unused": "error"}, 'It takes "warn", "fail" or "ignore".'),
        ({"mask": ["timestamps"]}, "'timestamps' is not a mask. Did you mean 'timestamp'?"),
        ({"mask": ["re:("]}, "is not a regular expression"),
        ({"mask": [5]}, "5 is not a text pattern"),
        ({"redact": [".*"]}, "matches empty text"),
        ({"ignore": ["messages[x]"]}, "is not a JSON path"),
        ({"passthrough": ["http://db"]}, "leave out the scheme"),
        ({"allow_aliases": 3}, "It takes a list of model names or globs, or True."),
        ({"name": ""}, "A cassette's name is a file name"),
        ({"name": 5}, "A cassette's name is a file name"),
    ],
)
def test_bad_arguments(arguments, message):
    with pytest.raises(CassetteConfigError, match=re.escape(message)):
        llm_cassette(**arguments)


def test_an_unknown_mode_in_the_environment(replay, monkeypatch):
    monkeypatch.setenv("LLMCASSETTE_MODE", "recrod")
    with pytest.raises(CassetteConfigError, match="'recrod' in LLMCASSETTE_MODE"), replay():
        pytest.fail("the block must not run")


def test_a_decorator_above_pytest_fixture():
    with pytest.raises(CassetteConfigError, match=r"below @pytest\.fixture"):
        llm_cassette("a.yaml")(pytest.fixture(lambda: None))


def test_lists_add_up_and_the_nearest_value_wins():
    far = parse_options({"mask": ["uuid"], "repeat": True, "allow_aliases": True, "on_unused": "fail"}, "")
    merged = far.overridden_by(parse_options({"mask": "timestamp", "repeat": False, "allow_aliases": ["o3"]}, ""))
    assert (merged.mask, merged.repeat, merged.allow_aliases, merged.on_unused) == (
        ("uuid", "timestamp"),
        False,
        True,
        "fail",
    )


def test_a_config_file_saved_on_windows(tmp_path):
    (tmp_path / "pyproject.toml").write_bytes(b"\xef\xbb\xbf[tool.llmcassette]\r\ndir = 'tapes'\r\n")
    assert project_options(tmp_path).dir.name == "tapes"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[tool.llmcassette]\nmode = 'record'", "no config file may switch recording on"),
        ("[tool.llmcassette]\nallow-aliases = true", "Did you mean 'allow_aliases'"),
        ("[tool]\nllmcassette = 1", "must be a table"),
        ("[tool", r"pyproject\.toml cannot be read"),
    ],
)
def test_bad_config(text, message, tmp_path):
    (tmp_path / "pyproject.toml").write_text(text)
    with pytest.raises(CassetteConfigError, match=message):
        project_options(tmp_path)


def test_loading_what_is_not_a_file(tmp_path):
    with pytest.raises(CassetteError, match="does not exist"):
        load(tmp_path / "none.yaml")
    with pytest.raises(CassetteError, match="Cannot read"):
        load(tmp_path)


def test_work_that_would_run_after_the_block_is_refused(replay):
    async def coroutine(): ...

    def generator():
        yield

    for lazy in (lambda: coroutine(), lambda: generator(), contextlib.contextmanager(generator)):
        with pytest.raises(CassetteConfigError, match="after its cassette has closed"):
            replay()(lazy)()
