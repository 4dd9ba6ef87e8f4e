"""Why calls are stale: the differences between their old and new requests, grouped across tests."""

import re
from collections import defaultdict
from collections.abc import Iterable

from llmcassette.base.paths import format_path
from llmcassette.base.text import printable
from llmcassette.comparison.differences import ABSENT, describe
from llmcassette.comparison.misses import differences_from, edits_in
from llmcassette.matching.canonical import Canonical

_MOST_DIFFERENCES = 500  # of one request; each tool of a large agent may have the same few


def causes_between(then: Canonical, now: Canonical) -> dict[str, str]:
    """A line for each difference, under a name that is the same in every test that has it."""
    causes: dict[str, str] = {}
    for one in differences_from(then, now)[:_MOST_DIFFERENCES]:
        if ABSENT in (one.old, one.new):
            field = re.sub(r"\[\d+\]", "[*]", printable(format_path(one.path)))
            name = f"`{field}` was {'added' if one.old is ABSENT else 'removed'}"
            causes.setdefault(name, f"{name}: {describe(one)}")
        else:
            causes = edits_in([one]) | causes
    return causes or {"": "the request is another"}


def tests_by_cause(found: Iterable[tuple[str, dict[str, str]]]) -> dict[str, list[str]]:
    """From each test's causes to the tests of each cause, under one example of it; the commonest first."""
    examples: dict[str, str] = {}
    tests: dict[str, set[str]] = defaultdict(set)
    for test, causes in found:
        for name, line in causes.items():
            examples.setdefault(name, line)
            tests[name].add(test)
    order = sorted(tests, key=lambda name: (-len(tests[name]), examples[name]))
    return {examples[name]: sorted(tests[name]) for name in order}
