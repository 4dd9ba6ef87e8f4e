import contextlib
import warnings

import pytest

from llmcassette import llm_cassette
from llmcassette.api import running
from tests.support.apps import ask


@pytest.fixture
def tape(home, server, gpt):
    """Records one question and its answer in `cassettes/NAME`."""

    def run(name="a.yaml", question="Hello", answer="Hi there, how are you?", *, fails=False, **options):
        path = home / "cassettes" / name
        server.say(answer)
        model = {"model": options.pop("model")} if "model" in options else {}
        with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
            patch.setattr(running, "run", running.Run())  # as a run of that project's own tests
            running.run.owner = running.Owner(home / "test_app.py", "test_a", str)
            with contextlib.suppress(pytest.fail.Exception), llm_cassette(path, mode="record", **options):
                ask(gpt, question, **model)
                if fails:
                    pytest.fail("as asked")
        return path

    return run
