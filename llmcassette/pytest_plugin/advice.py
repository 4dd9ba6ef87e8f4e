"""What the summary points out without failing or warning: idle options, new `remember`s, chance, and a missing key."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from llmcassette.base.api_keys import missing_key, no_key_advice
from llmcassette.base.modes import MODE_VARIABLE, Mode
from llmcassette.base.text import count, first_of, printable
from llmcassette.pytest_plugin.notes import note, noted
from llmcassette.pytest_plugin.selection import is_whole_run
from llmcassette.recorder.session import current_session

if TYPE_CHECKING:
    from llmcassette.recorder.config import Report


def note_report(report: "Report") -> None:
    note("not remembered", *([report.config.test, name] for name in report.not_remembered))
    if report.config.mode.sends:
        note("sent", report.turned_away_by)
    if report.previous:
        from llmcassette.script.lost_faults import lines_for

        note("lost faults", *lines_for(report))
    options = report.config.options
    if options.ignore or options.mask or options.varies:
        from llmcassette.pytest_plugin.idle_options import note_entries

        note_entries(report)


def lines(terminalreporter: Any, failures: list[Any]) -> Iterator[str]:
    idle = [entry for entry in dict.fromkeys(noted("entries")) if entry not in noted("matched entries")]
    if idle and is_whole_run(terminalreporter):
        yield "llmcassette: these entries of pyproject.toml matched nothing in this run:"
        yield from (f"  {printable(entry)}" for entry in idle)
    if made_up := sorted({f"remember({name!r}) in {test}" for test, name in noted("not remembered")}):
        yield "llmcassette: these had no stored value, so their function was called. Mode missing stores it:"
        yield from (f"  {printable(line)}" for line in first_of(made_up))
    if noted("lost faults"):
        yield "llmcassette: recording again wiped out failures that these tests had replayed. To keep testing them:"
        yield from (f"  {printable(line)}" for line in first_of(sorted(noted("lost faults"))))
    yield from _unstable()
    mode = current_session().mode or os.environ.get(MODE_VARIABLE, "").strip().lower() or Mode.REPLAY
    if failures and (noted("sent") or mode != Mode.REPLAY):  # a client that is built at import fails before any block
        said = "\n".join(str(getattr(report.longrepr, "reprcrash", report.longrepr)) for report in failures)
        variables = {missing_key(said), *(missing_key("", provider) for provider in noted("sent"))}
        yield from (f"llmcassette: {no_key_advice(variable)}" for variable in sorted(variables - {""}))


def _unstable() -> Iterator[str]:
    if not noted("unstable"):
        return
    tests: dict[str, dict[str, str]] = defaultdict(dict)  # by subject, an example for each test
    for test, changes in sorted(noted("unstable")):
        for subject, line in changes:
            tests[subject].setdefault(test, line)
    yield f"llmcassette: {count(len(noted('unstable')), 'test')} differed by chance. These are unstable:"
    entries = [
        f"{next(iter(examples.values()))}\n    in {printable(next(iter(examples)))}"
        + (f" and {count(len(examples) - 1, 'more test')}" if len(examples) > 1 else "")
        for examples in sorted(tests.values(), key=len, reverse=True)
    ]
    yield from (f"  {line}" for entry in first_of(entries) for line in entry.splitlines())
    varies: dict[str, Any] = {}
    for name, leeway in sorted(noted("varies"), key=lambda entry: (entry[0], entry[1] == "any", entry[1])):
        varies[name] = leeway  # the widest comes last
    if varies:
        table = ", ".join(f"{json.dumps(name)} = {json.dumps(leeway)}" for name, leeway in varies.items())
        yield "To accept that with no extra runs, add this to a test, or the second line to [tool.llmcassette]:"
        yield f"  varies={json.dumps(varies)}"
        yield f"  varies = {{ {table} }}"
