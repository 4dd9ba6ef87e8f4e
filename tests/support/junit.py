"""JUnit files as the nightly run writes them."""

from datetime import UTC, datetime, timedelta
from xml.sax.saxutils import quoteattr

from llmcassette.evals import Rate, Scores, findings
from llmcassette.evals.findings import Measurement

START = datetime(2026, 3, 1, 3, 17, tzinfo=UTC)


def case(name, result=True, *, dataset="support", served="gpt-4o-2024-08-06", mode="live"):
    """`result` is a plain test's outcome, `(passed, n)` or a list of scores."""
    inside = {True: "", False: "<failure/>", None: "<skipped/>"}[result] if result in (True, False, None) else ""
    if isinstance(result, tuple | list):
        key, measured = ("rate", Rate(*result)) if isinstance(result, tuple) else ("scores", Scores(result))
        spending = {"calls": measured.n, "input_tokens": 9, "output_tokens": 3, "dollars": 0.02, "unpriced": 0}
        found = {
            "dataset": dataset,
            "measurements": [findings._figures(key, Measurement(None, measured, mode))],
            "spending": spending | {"served_models": [served]},
        }
        pairs = findings.properties(found)
        inside = "".join(f"<property name={quoteattr(key)} value={quoteattr(str(value))}/>" for key, value in pairs)
        inside = f"<properties>{inside}</properties>"
    return f'<testcase classname="tests.test_app" name={quoteattr(name)}>{inside}</testcase>'


def write_run(path, night, cases, *, minutes=0):
    time = (START + timedelta(days=night, minutes=minutes)).isoformat()
    path.parent.mkdir(parents=True, exist_ok=True)
    suite = f'<testsuite name="pytest" timestamp="{time}">{"".join(cases)}</testsuite>'
    path.write_text(f'<?xml version="1.0" encoding="utf-8"?><testsuites>{suite}</testsuites>', encoding="utf-8")
    return path
