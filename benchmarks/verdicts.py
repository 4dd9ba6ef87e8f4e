"""How far the rules on prose can be believed: `python -m benchmarks.verdicts --help`."""

import argparse
import csv
import json
import urllib.request
from collections import Counter
from itertools import product
from pathlib import Path

from llmcassette.base.exchange import Exchange, Recording, Request, Response
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.comparison.comparing import compare
from llmcassette.comparison.varies import Sample, is_confirmed
from llmcassette.matching.masks import Masker

CONFIRMATIONS = 3
ORDERS = [
    "Order AB-1234, a bicycle wheel for $49.99, shipped on March 3 and arrives in 5 days.",
    "Order CX-881, two desk lamps for $120, was cancelled. The refund takes 10 days.",
    "Order 55012, a rain jacket for $85, is delayed until June 12. Returns are free for 30 days.",
    "Order ZK-47, a laptop for $1,299, was delivered on May 20. Water damage is not covered.",
    "Order 9310, three books for $42.50, is ready for pickup at 12 Baker Street until 6 pm.",
]
QUESTIONS = """Where is my order?|How much did I pay?|Can I return it?|Has it shipped?|When will I get it?
What is my order number?|Is it covered if it breaks?|Summarize my order.|Will I get a refund?|What should I do now?"""
TOPICS = "the Moon|coffee|the Roman Empire|electric cars|sleep|chess|volcanoes|the internet|honey bees|running"
TASKS = "Tell me a fact about {}.|Explain {} to a child.|Is {} dangerous?|Write a line of verse about {}.|Why study {}?"


def prompts():
    """Fifty questions to a shop's assistant that has the facts, and fifty open ones."""
    for order, question in product(ORDERS, QUESTIONS.replace("\n", "|").split("|")):
        yield f"You are a shop's assistant. Answer in one or two sentences. {order}", question
    for topic, task in product(TOPICS.split("|"), TASKS.split("|")):
        yield "Answer in one or two sentences.", task.format(topic)


def request_body(system, question):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    return {"model": "local", "messages": messages, "temperature": 0.7, "max_tokens": 64}


def sample_of(body, recorded, live):
    """How the answer `live` differs from `recorded`, as `verify` sees it."""
    request = Request("POST", "http://127.0.0.1/v1/chat/completions", body=body)
    old, new = (Recording([Exchange(request, Response(200, body={"choices": [one]}))]) for one in (recorded, live))
    (pair,) = compare(old, new, Masker(DEFAULT_OPTIONS), {})
    # Whether an answer reaches `max_tokens` is this benchmark's doing, which sets it low to save time.
    pair.changes = [change for change in pair.changes if change.subject != "finish reason"]
    return Sample.of([pair])


def labelled_pairs(path):
    flagged, total = Counter(), Counter()
    with path.open(encoding="utf-8", newline="") as rows:
        for row in csv.DictReader(rows, delimiter="\t"):
            old, new = ({"message": {"content": row[side]}} for side in ("before", "after"))
            total[row["label"]] += 1
            flagged[row["label"]] += bool(sample_of(request_body("Describe it.", "Go on."), old, new).differences)
    for label in sorted(total):
        print(f"{label}: {flagged[label]} of {total[label]} flagged ({flagged[label] / total[label]:.0%})")


class Answers:
    """A model's answers, kept in a file so that each is paid for once."""

    def __init__(self, server, path):
        self.server, self.path = server, path
        self.known = json.loads(path.read_text()) if path.exists() else {}

    def first(self, number, body):
        answers = self.known.setdefault(json.dumps(body), [])
        while len(answers) < number:
            headers = {"content-type": "application/json"}
            request = urllib.request.Request(f"{self.server}/v1/chat/completions", json.dumps(body).encode(), headers)
            with urllib.request.urlopen(request) as response:
                answers.append(json.load(response)["choices"][0])
            self.path.write_text(json.dumps(self.known))
        return answers[:number]


def unchanged_model(answers):
    flagged, confirmed, reasons = 0, 0, Counter()
    bodies = [request_body(*prompt) for prompt in prompts()]
    for body in bodies:
        first = sample_of(body, *answers.first(2, body))
        if first.differences:
            recorded, _, *more = answers.first(2 + CONFIRMATIONS, body)
            further = [sample_of(body, recorded, one) for one in more]
            flagged += 1
            confirmed += any(is_confirmed(key, first, further) for key in first.differences)
            reasons.update({change.subject for change in first.differences.values()})
    print(f"{flagged} of {len(bodies)} prompts flagged, and {confirmed} with --llm-confirm {CONFIRMATIONS}")
    print("\n".join(f"  {subject}: {number}" for subject, number in reasons.most_common()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=Path, help="a tab-separated file with the columns label, before and after")
    parser.add_argument("--server", help="the address of a local model that speaks OpenAI's API")
    parser.add_argument("--answers", type=Path, default=Path("answers.json"), help="where its answers are kept")
    arguments = parser.parse_args()
    if arguments.pairs:
        labelled_pairs(arguments.pairs)
    if arguments.server:
        unchanged_model(Answers(arguments.server, arguments.answers))


if __name__ == "__main__":
    main()
