"""A support application with fifty tests that share a system prompt, and a stand-in model whose answers wobble."""

import json
import random
import re

from tests.support import answers
from tests.support.server import Reply

APP = """
import json, os, ssl, httpx2

PROMPT = "You are the support desk of a bicycle shop. Be brief, and never promise a date."
client = httpx2.Client(base_url=os.environ["APP_URL"], verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in ("escalate", "refund")]

def ask(*messages, **more):
    body = {"model": "gpt-4o-2024-08-06", "messages": [{"role": "system", "content": PROMPT}, *messages], **more}
    return client.post("/v1/chat/completions", json=body).raise_for_status().json()["choices"][0]["message"]

def triage(ticket):
    return json.loads(ask({"role": "user", "content": ticket}, response_format={"type": "json_object"})["content"])

def handle(ticket):
    question = {"role": "user", "content": ticket}
    reply = ask(question, tools=TOOLS)
    (call,) = reply["tool_calls"]
    note = json.loads(call["function"]["arguments"])["note"]
    result = {"role": "tool", "tool_call_id": call["id"], "content": f"Filed: {note}"}
    return ask(question, reply, result, tools=TOOLS)["content"]
"""

TESTS = """
import pytest, app
from llmcassette import llm_cassette

@pytest.mark.parametrize("n", range(4))
@llm_cassette
def test_triage_alone(n):
    assert 0 <= app.triage(f"Ticket {36 + n}: my chain snapped.")["confidence"] <= 1

# Git starts the merge driver once for each file, so most of these share one.
@pytest.mark.parametrize("n", range(36))
@llm_cassette("triage.yaml")
def test_triage(n):
    assert 0 <= app.triage(f"Ticket {n}: my chain snapped.")["confidence"] <= 1

@pytest.mark.parametrize("n", range(10))
@pytest.mark.llm_cassette("handling.yaml")
def test_handling(n):
    assert app.handle(f"Complaint {n}: third delay in a row.")
"""

MOODS = "weary tense upset worried cross anxious tired bitter glum edgy grumpy nervous sour stern terse vexed".split()


class WobblyModel:
    """Its confidence and its prose differ from call to call. Its decisions change only for `regressed` tickets."""

    def __init__(self):
        self.regressed = set()
        self._chance = random.Random(7)

    def __call__(self, seen):
        request = seen.json
        ticket = re.match(r"\w+ \d+", request["messages"][1]["content"])[0]
        prose = f"The customer sounds {', '.join(self._chance.sample(MOODS, 4))}, so somebody should call."
        if "response_format" in request:
            queue = "sales" if ticket in self.regressed else "repair"
            answer = json.dumps({"queue": queue, "confidence": round(self._chance.uniform(0.82, 0.9), 3), "why": prose})
        elif request["messages"][-1]["role"] == "user":
            answer = answers.Tool("refund" if ticket in self.regressed else "escalate", {"note": prose})
        else:
            answer = prose
        body, content_type = answers.build(seen, answer)
        return Reply(body, headers={"content-type": content_type})
