"""Answers and faults that a test writes itself, for what cannot be recorded.

    @llm_cassette(script=[fail("rate_limit", times=2), call_tool("refund", {"order": 7}), say("Refunded.")])

Each model call takes the first unused step that fits it. With none left, it goes to the cassette as usual.

A step holds in every mode, and what it gives is never sent, stored, priced or judged by the guards. It is the same on
each run, ids included. A step that the real model could not have given, or that no call took, fails the test.
"""

from llmcassette.script.steps import call_tool, fail, recorded, refuse, say

__all__ = ["call_tool", "fail", "recorded", "refuse", "say"]
