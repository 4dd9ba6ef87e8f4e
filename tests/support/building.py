"""Recordings made directly, for tests that need many or odd ones."""

import json

from llmcassette.base.exchange import Exchange, Recording, Request, Response
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.base.streams import Stream
from llmcassette.reports.review import review
from llmcassette.reports.sources import StoredAt, Versions
from tests.support import answers
from tests.support.apps import GPT, user


def call(asked="Hello", answer="Hi there, how are you?", *, system=None, response=None, **fields):
    messages = user(asked) if isinstance(asked, str) else asked
    body = {"model": GPT, "messages": [{"role": "system", "content": system}] * bool(system) + messages, **fields}
    reply = answers.chat(body, answer)[0] | (response or {})
    return Exchange(Request("POST", "http://127.0.0.1/v1/chat/completions", body=body), Response(200, body=reply))


def streamed(*events):
    body = Stream("sse", [f"data: {json.dumps(event)}\n\n" for event in events])
    return Exchange(call().request, Response(200, body=body))


def review_of(old, new, options=DEFAULT_OPTIONS):
    """Each side is one test's calls, or several tests' by name."""
    sides = [side if isinstance(side, dict) else {"a": side} for side in (old, new)]
    was, now = (
        {
            StoredAt(f"cassettes/{name}.yaml", f"test_app.py::test_{name}"): Recording(calls)
            for name, calls in side.items()
        }
        for side in sides
    )
    return review(Versions("main", "the working tree", was, now), options)


def found(old, new, **options):
    return [(entry.change.kind, entry.change.subject) for entry in review_of(old, new, **options).entries]
