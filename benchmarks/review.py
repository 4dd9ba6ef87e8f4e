"""How long `llmcassette diff` takes: `python -m benchmarks.review`. Both sides are timed with their imports done."""

import random
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path

from llmcassette import load
from llmcassette.base.exchange import Exchange, Recording, Request, Response
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.files.format.document import Document
from llmcassette.reports import markdown
from llmcassette.reports.changes import report_of
from llmcassette.reports.review import review
from llmcassette.reports.sources import from_paths

MODEL = "gpt-4o-2024-08-06"
ROUNDS = 3


def prose(seed, words):
    chance = random.Random(seed)
    return " ".join(f"w{int(chance.paretovariate(0.3)) % 5000}" for _ in range(words))


def write(path, system, answers):
    """One conversation, with a turn for each answer."""
    messages, exchanges = [{"role": "system", "content": system}], []
    for turn, answer in enumerate(answers):
        messages = [*messages, {"role": "user", "content": prose(f"{path.name} {turn}", 30)}]
        request = Request("POST", "http://127.0.0.1/v1/chat/completions", body={"model": MODEL, "messages": messages})
        choice = {"index": 0, "message": {"role": "assistant", "content": answer}, "finish_reason": "stop"}
        body = {"model": MODEL, "choices": [choice], "usage": {"prompt_tokens": 300, "completion_tokens": 80}}
        exchanges.append(Exchange(request, Response(200, {"content-type": "application/json"}, body)))
        messages = [*messages, choice["message"]]
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(Document(path, {}).replacing({f"test_app.py::test_{path.stem}": Recording(exchanges)}).content)


def edited(text):
    """With one word in a hundred replaced."""
    return " ".join("edited" if at % 100 == 50 else word for at, word in enumerate(text.split()))


def diff(old, new):
    result = review(from_paths(old, new), DEFAULT_OPTIONS)
    assert result.entries
    markdown.render(report_of(result))


def seconds(*actions):
    """The best processor time of each, taken in turns so that a busy machine slows them alike."""
    times = [[] for _ in actions]
    for _ in range(ROUNDS + 1):
        for taken, action in zip(times, actions, strict=True):
            start = time.process_time()
            action()
            taken.append(time.process_time() - start)
    return [min(taken[1:]) for taken in times]


def many_files(scratch):
    old, new, system = scratch / "old", scratch / "new", prose("system", 200)
    for number in range(1000):
        write(old / f"{number}.yaml", system, [prose(f"{number} {turn}", 60) for turn in range(2)])
    shutil.copytree(old, new)
    for number in range(0, 1000, 20):
        write(new / f"{number}.yaml", edited(system), [prose(f"new {number} {turn}", 60) for turn in range(2)])
    return seconds(partial(diff, old, new), lambda: [load(path) for path in new.iterdir()])


def sentences(seed, words):
    """English with a fact in one sentence of three. Another seed rewords every sentence, and keeps its meaning."""
    topic, wording = random.Random(words), random.Random(seed)
    nouns = ["".join(topic.choices("bcdfglmprt", k=6)) for _ in range(3000)]
    forms = ["The {} of the {} {} the {} after your {}.", "Your {} is not a {}, but {} a {} or {}."] * 3
    forms += [f"A {{}} with a {{}} {{}} the {{}} for ${price} at our {{}}." for price in (5, 19.99, 120)]
    verbs = ["suits", "fits", "matches", "needs", "serves", "takes", "brings", "meets"]
    said = [(topic.choice(forms), topic.sample(nouns, 4)) for _ in range(words // 11)]
    return " ".join(form.format(*names[:2], wording.choice(verbs), *names[2:]) for form, names in said)


def long_text(scratch, answer=prose):
    actions = []
    for words in (50_000, 5_000):
        old, new = scratch / f"old{words}.yaml", scratch / f"new{words}" / f"old{words}.yaml"
        write(old, prose("system", words), [answer("one answer", words)])
        write(new, edited(prose("system", words)), [answer("another answer", words)])
        actions.append(partial(diff, old, new))
    return seconds(*actions)


def main():
    print("| diff | seconds | against | seconds | ratio |\n| --- | --- | --- | --- | --- |")
    cases = (
        ("1,000 cassettes, 50 changed", "loading them all once", many_files, 1),
        ("100,000 words", "10,000 words", long_text, 15),
        ("100,000 words, with the answer in sentences", "10,000 words", partial(long_text, answer=sentences), 15),
    )
    with tempfile.TemporaryDirectory() as scratch:
        for label, against, measure, most in cases:
            ours, theirs = measure(Path(scratch))
            verdict = f"{ours / theirs:.2f} ({'met' if ours <= most * theirs else 'MISSED'}: at most {most})"
            print(f"| {label} | {ours:.3f} | {against} | {theirs:.3f} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
