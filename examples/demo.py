"""`make demo`: record, replay, a miss, each guard, a review and a script, in a scratch project."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from stand_in import serve

TEST = """\
from datetime import datetime

from llmcassette import llm_cassette
from openai import OpenAI


@llm_cassette("summary.yaml")
def test_summary():
    reply = OpenAI().chat.completions.create(
        model="gpt-4o-2024-08-06",
        messages=[
            {"role": "system", "content": f"Summarize the ticket in one short sentence."},
            {"role": "user", "content": "My new bicycle arrived with a bent wheel. I want my money back."},
        ],
    )
    assert "refund" in reply.choices[0].message.content
"""
EDITED = TEST.replace("short", "full")
SCRIPTED = TEST.replace('"summary.yaml")', 'script=[fail("rate_limit", times=2), say("They want a refund.")])').replace(
    "from openai", "from llmcassette.script import fail, say\nfrom openai"
)
PYTEST = ["pytest", "-q", "--no-header", "-rN", "-p", "no:cacheprovider"]


def say(text: str) -> None:
    print(f"\n\n### {text}\n", flush=True)


def run(project: Path, command: list[str], exit_code: int, **variables: str) -> None:
    """Run a command as a user would, and stop the demo unless it ends as the story says."""
    mode = f"LLMCASSETTE_MODE={variables['LLMCASSETTE_MODE']} " if "LLMCASSETTE_MODE" in variables else ""
    print(f"$ {mode}{'pytest' if command is PYTEST else ' '.join(command)}", flush=True)
    own = {
        name: value for name, value in os.environ.items() if not name.upper().startswith(("OPENAI_", "LLMCASSETTE_"))
    }
    own |= {
        "NO_PROXY": "127.0.0.1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PYTEST_PLUGINS": "llmcassette.pytest_plugin",
    }
    program = Path(sys.executable).with_name(command[0])
    ended = subprocess.run([program, *command[1:]], cwd=project, env=own | variables).returncode
    if ended != exit_code:
        sys.exit(f"The demo expected exit code {exit_code}, not {ended}.")


def main(project: Path) -> None:
    test, cassette = project / "test_summary.py", project / "cassettes/summary.yaml"
    (project / "pyproject.toml").touch()
    test.write_text(TEST)
    recording = {"LLMCASSETTE_MODE": "record", "OPENAI_API_KEY": "fake"}

    say("1. Record, through the real openai SDK. The server is a stand-in on loopback, not a model.")
    print(TEST)
    with serve() as url:
        run(project, PYTEST, 0, OPENAI_BASE_URL=url, **recording)
    print(f"\n$ cat cassettes/summary.yaml\n{cassette.read_text()}", end="")
    shutil.copy(cassette, project / "before.yaml")

    say("2. Replay. The server is stopped, and there is no API key.")
    run(project, PYTEST, 0, OPENAI_BASE_URL=url)

    say("3. Edit one word of the prompt: a miss, never a stale answer.")
    test.write_text(EDITED)
    run(project, PYTEST, 1, OPENAI_BASE_URL=url)

    say("4. Put datetime.now() in the prompt: recording fails before anything is sent.")
    test.write_text(TEST.replace("Summarize", "It is {datetime.now()}. Summarize"))
    run(project, PYTEST, 1, OPENAI_BASE_URL=url, **recording)

    say("5. Ask for the alias gpt-4o: the same.")
    test.write_text(TEST.replace("gpt-4o-2024-08-06", "gpt-4o"))
    run(project, PYTEST, 1, OPENAI_BASE_URL=url, **recording)

    say("6. Record the edited prompt, and review the change.")
    test.write_text(EDITED)
    with serve() as url:
        run(project, PYTEST, 0, OPENAI_BASE_URL=url, **recording)
    run(project, ["llmcassette", "diff", "before.yaml", "cassettes/summary.yaml"], 1)

    say("7. Script what cannot be recorded: two rate limits, which the SDK retries, and then an answer. No file.")
    test.write_text(SCRIPTED)
    print(SCRIPTED)
    run(project, PYTEST, 0, OPENAI_BASE_URL=url)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
