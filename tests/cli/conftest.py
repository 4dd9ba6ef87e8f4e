import contextlib
import warnings

import pytest

from llmcassette import llm_cassette
from llmcassette.recorder.session import Owner, current_session, new_session
from tests.support.apps import ask


@pytest.fixture
def tape(home, server, gpt):
    """Records one question and its answer in `cassettes/NAME`."""

    def run(name="a.yaml", question="Hello", answer="Hi there, how are you?", *, fails=False, **options):
        path = home / "cassettes" / name
        server.say(answer)
        model = {"model": options.pop("model")} if "model" in options else {}
        with new_session(), warnings.catch_warnings(action="ignore"):
            current_session().owner = Owner(home / "test_app.py", "test_a", str)
            with contextlib.suppress(pytest.fail.Exception), llm_cassette(path, mode="record", **options):
                ask(gpt, question, **model)
                if fails:
                    pytest.fail("as asked")
        return path

    return run
