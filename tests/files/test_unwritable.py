"""What cannot be saved is refused before it is paid for, or kept where the message says."""

import contextlib
import re

import pytest

from llmcassette import CassetteError, CassetteFormatError, UnpinnedModel, llm_cassette, load
from tests.support.apps import ask


@pytest.mark.parametrize("name", ["n" * 250 + ".yaml", "new/" + "n" * 300 + ".yaml", "new/" + "é" * 200 + "/a.yaml"])
def test_a_name_that_is_too_long_is_refused_before_sending(name, server, gpt, tmp_path):
    with pytest.raises(CassetteError, match="too long"), llm_cassette(tmp_path / name, mode="record"):
        ask(gpt)
    assert not server.requests


def test_the_longest_name_that_fits_is_saved(gpt, tmp_path):
    with llm_cassette(path := tmp_path / ("n" * 246 + ".yaml"), mode="record"):
        ask(gpt)
    assert len(load(path).calls) == 1


@pytest.mark.parametrize("ending", ["well", "in an error", "in a refusal"])
def test_the_temp_folder_is_named_however_the_block_ends(ending, gpt, record, path, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    raised = {"well": CassetteFormatError, "in an error": KeyError, "in a refusal": UnpinnedModel}[ending]
    with pytest.raises(raised) as failure, record():
        ask(gpt)
        path.parent.mkdir()
        for damaged in (path, path.with_suffix(".yaml.new")):
            damaged.write_text("llmcassette: 2\ntests:\n")
        if ending == "in an error":
            raise KeyError
        with contextlib.suppress(Exception):
            ending == "in a refusal" and ask(gpt, model="gpt-4o")
    said = "\n".join([str(failure.value), *getattr(failure.value, "__notes__", ())])
    assert load(re.search(r"saved to (\S+) instead", said)[1]).calls[0].text == "Answer 1."
