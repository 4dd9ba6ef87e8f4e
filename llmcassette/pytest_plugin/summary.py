"""The closing lines of a run that used cassettes: its totals, and what is worth a look but fails no test."""

import json
import os
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import pytest

from llmcassette.base.api_keys import missing_key, no_key_advice
from llmcassette.base.modes import MODE_VARIABLE, Mode
from llmcassette.base.text import count, first_of, printable
from llmcassette.pytest_plugin import edits, private
from llmcassette.pytest_plugin.this_run import THIS_RUN, is_whole_run, notes_of
from llmcassette.recorder.session import current_session

if TYPE_CHECKING:
    from llmcassette.recorder.config import BlockReport

_Notes = defaultdict[str, list[Any]]
_WORKER_OUTPUT = "llmcassette_notes"


def pytest_configure(config: pytest.Config) -> None:
    current_session().on_report.append(partial(_note_report, config))


def _note_report(config: pytest.Config, report: "BlockReport") -> None:
    from llmcassette.pytest_plugin import noting  # heavy, but a cassette has been opened

    noting.note_report(notes_of(config), report)


@pytest.hookimpl(trylast=True)  # after the last fixtures are torn down
def pytest_sessionfinish(session: pytest.Session) -> None:
    if (output := getattr(session.config, "workeroutput", None)) is not None:
        output[_WORKER_OUTPUT] = dict(notes_of(session.config))


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    for topic, items in getattr(node, "workeroutput", {}).get(_WORKER_OUTPUT, {}).items():
        notes_of(node.config)[topic] += items


@pytest.hookimpl(wrapper=True, tryfirst=True)  # around the hook that prints the failures
def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> Generator[None, None, None]:
    if not config.stash[THIS_RUN].has_summary:
        return (yield)
    failures = [*terminalreporter.stats.get("failed", ()), *terminalreporter.stats.get("error", ())]
    notes = notes_of(config)
    lines = [*_totals(notes), *_advice(notes, terminalreporter), *_unstable(notes), *_missing_keys(notes, failures)]
    lines += edits.shorten_and_sum_up(failures, config)
    lines += _carry_offer(notes, failures)
    try:
        return (yield)
    finally:
        for line in lines:
            terminalreporter.write_line(line)


def _totals(notes: _Notes) -> Iterator[str]:
    if not notes["totals"]:
        return
    totals: Counter[str] = Counter()
    for of_block in notes["totals"]:
        totals.update(of_block)
    names = ("replayed", "recorded", "sent live", "scripted", "refused", "unused")
    parts = [f"{totals[name]:,} {name}" for name in names if totals[name]]
    if totals["tokens"]:
        parts.append(f"{count(totals['tokens'], 'token')} saved")
    if totals["unchanged"]:
        parts.append(f"{count(totals['unchanged'], 'test')} got the same answers as before")
    yield f"llmcassette: {', '.join(parts) or 'no calls'}"
    if tests := sorted(set(notes["reused"])):
        yield f"llmcassette: {count(len(tests), 'test')} failed on answers that an earlier failed run had paid for:"
        yield from (f"  {printable(test)}" for test in first_of(tests))
        yield "To ask afresh, use mode record, or run `llmcassette reject` first."
    headings = {
        "pending": "failed tests left their cassettes unchanged. What they recorded is in:",
        "kept": "the answers that verify got are in:",
    }
    for topic, heading in headings.items():
        if files := sorted(set(notes[topic])):
            yield f"llmcassette: {heading}"
            yield from (f"  {printable(file)}" for file in first_of(files))
            yield "See it with `llmcassette diff`, and keep it with `llmcassette accept`."


def _advice(notes: _Notes, terminalreporter: Any) -> Iterator[str]:
    idle = [entry for entry in dict.fromkeys(notes["entries"]) if entry not in notes["matched entries"]]
    if idle and is_whole_run(terminalreporter):
        yield "llmcassette: these entries of pyproject.toml matched nothing in this run:"
        yield from (f"  {printable(entry)}" for entry in idle)
    if made_up := sorted({f"remember({name!r}) in {test}" for test, name in notes["not remembered"]}):
        yield "llmcassette: these had no stored value, so their function was called. Mode missing stores it:"
        yield from (f"  {printable(line)}" for line in first_of(made_up))
    if notes["lost faults"]:
        yield "llmcassette: recording again wiped out failures that these tests had replayed. To keep testing them:"
        yield from (f"  {printable(line)}" for line in first_of(sorted(notes["lost faults"])))


def _missing_keys(notes: _Notes, failures: list[Any]) -> Iterator[str]:
    mode = current_session().mode or os.environ.get(MODE_VARIABLE, "").strip().lower() or Mode.REPLAY
    if failures and (notes["sent"] or mode != Mode.REPLAY):  # a client that is built at import fails before any block
        said = "\n".join(map(private.message_of, failures))
        variables = {missing_key(said), *(missing_key("", provider) for provider in notes["sent"])}
        yield from (f"llmcassette: {no_key_advice(variable)}" for variable in sorted(variables - {""}))


def _carry_offer(notes: _Notes, failures: list[Any]) -> Iterator[str]:
    if failures and notes["missed with no key"]:
        yield "With no key, `llmcassette carry` reuses the old answers for changed requests and renamed tests."


def _unstable(notes: _Notes) -> Iterator[str]:
    if not notes["unstable"]:
        return
    tests: dict[str, dict[str, str]] = defaultdict(dict)  # by subject, an example for each test
    for test, changes in sorted(notes["unstable"]):
        for subject, line in changes:
            tests[subject].setdefault(test, line)
    yield f"llmcassette: {count(len(notes['unstable']), 'test')} differed by chance. These are unstable:"
    entries = [
        f"{next(iter(examples.values()))}\n    in {printable(next(iter(examples)))}"
        + (f" and {count(len(examples) - 1, 'more test')}" if len(examples) > 1 else "")
        for examples in sorted(tests.values(), key=len, reverse=True)
    ]
    yield from (f"  {line}" for entry in first_of(entries) for line in entry.splitlines())
    varies: dict[str, Any] = {}
    for name, leeway in sorted(notes["varies"], key=lambda entry: (entry[0], entry[1] == "any", entry[1])):
        varies[name] = leeway  # the widest comes last
    if varies:
        table = ", ".join(f"{json.dumps(name)} = {json.dumps(leeway)}" for name, leeway in varies.items())
        yield "To accept that with no extra runs, add this to a test, or the second line to [tool.llmcassette]:"
        yield f"  varies={json.dumps(varies)}"
        yield f"  varies = {{ {table} }}"
