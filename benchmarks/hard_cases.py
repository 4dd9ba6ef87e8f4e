"""Edited files, long scripts and misses on long prompts: `python -m benchmarks.hard_cases`."""

import random
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import httpx

from benchmarks import workloads
from benchmarks.__main__ import row, table, verdict
from benchmarks.review import seconds
from benchmarks.worker import Wire, play
from llmcassette import CassetteMiss, llm_cassette, load
from llmcassette.script import say

EDITS = {
    "CRLF and a BOM": lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"),
    "a comment on each call": lambda content: content.replace(b"status: 200\n", b"status: 200  # checked\n"),
}


def ask(client, prompt):
    return client.post(
        workloads.URL, json={"model": workloads.MODEL, "messages": [{"role": "user", "content": prompt}]}
    )


def edited_files(client, folder):
    table("opening a file with", "times a clean one")
    with llm_cassette(folder / "agent.yaml", mode="record"):
        play(client, workloads.agent())

    def loading(name, content):
        paths = [folder / f"{name} {number}.yaml" for number in range(50)]  # more than stay cached
        for path in paths:
            path.write_bytes(content)
        return lambda: list(map(load, paths))

    content = (folder / "agent.yaml").read_bytes()
    clean, *edited = seconds(loading("clean", content), *(loading(name, edit(content)) for name, edit in EDITS.items()))
    for name, taken in zip(EDITS, edited, strict=True):
        row(name, verdict(taken / clean, 1.2))


def long_script(client, folder):
    def in_reverse(steps):
        with llm_cassette(folder / "script.yaml", script=[say("Yes.", when=f"Question {n}:") for n in range(steps)]):
            for number in reversed(range(steps)):
                ask(client, f"Question {number}: is it so?")

    table("script steps with `when`, used in reverse", "300, s", "3,000, s", "ratio")
    few, many = seconds(partial(in_reverse, 300), partial(in_reverse, 3000))
    row("replay", f"{few:.2f}", f"{many:.2f}", verdict(many / few, 11))


def long_miss(client, folder):
    def miss(path, prompt):
        with suppress(CassetteMiss), llm_cassette(path, mode="replay"):
            assert ask(client, prompt).status_code == 400

    table("a miss, with one word in 20 edited", "seconds")
    chance, Wire.exchange = random.Random(0), workloads.calls(1)[0]
    for size in (400_000, 4_000_000):
        # The clock guard has to look for a date around each number.
        for label, ending in (("prose", str), ("a number in every word", lambda: chance.randrange(50))):
            words = " ".join(f"{chance.choice(workloads.WORDS)}{ending()}" for _ in range(size // 5))[:size].split()
            with llm_cassette(path := folder / f"{size} {label}.yaml", mode="record"):
                ask(client, " ".join(words))
            edited = " ".join(word if at % 20 else "edited" for at, word in enumerate(words))
            row(f"{size / 1e6:g} MB, {label}", verdict(*seconds(partial(miss, path, edited)), 1))


def main():
    httpx.HTTPTransport.handle_request = lambda transport, request: Wire.answer(request)
    with tempfile.TemporaryDirectory() as folder, httpx.Client(trust_env=False) as client:
        for measure in (edited_files, long_script, long_miss):
            measure(client, Path(folder))


if __name__ == "__main__":
    main()
