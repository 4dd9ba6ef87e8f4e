"""The closing lines of a run that used cassettes. Each part is imported only if it has something to say."""

from collections import Counter
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from llmcassette.base.text import count, first_of, printable
from llmcassette.pytest_plugin.notes import note, noted
from llmcassette.recorder.session import current_session

if TYPE_CHECKING:
    from llmcassette.recorder.config import Report


def pytest_configure() -> None:
    current_session().on_report.append(_note_report)


def _note_report(report: "Report") -> None:
    from llmcassette import providers
    from llmcassette.pytest_plugin import advice

    is_recorded = report.config.mode.writes and report.ended_well
    totals = {
        "replayed": len(report.replayed),
        "recorded" if is_recorded else "sent live": len(report.sent),
        "scripted": report.scripted,
        "refused": report.refused,
        "unused": report.unused,
        "tokens": sum(usage.total_tokens for one in report.replayed if (usage := providers.usage(one))),
        "unchanged": int(is_recorded and bool(report.sent) and not report.wrote),
    }
    note("totals", totals)
    if report.wrote and report.wrote != report.config.path:
        note("kept" if report.config.mode.compares else "pending", f"{report.config.shown_path}.new")
    if report.reused and not report.ended_well:
        note("reused", report.config.test)
    advice.note_report(report)


@pytest.hookimpl(wrapper=True, tryfirst=True)  # around the hook that prints the failures
def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> Generator[None, None, None]:
    if config.option.llm_migration_step:  # `llmcassette migrate` has its own report
        return (yield)
    failures = [*terminalreporter.stats.get("failed", ()), *terminalreporter.stats.get("error", ())]
    lines = list(_totals())
    if noted("totals") or failures:
        from llmcassette.pytest_plugin import advice, edits

        lines += [*advice.lines(terminalreporter, failures), *edits.shorten_and_sum_up(failures, config)]
    try:
        return (yield)
    finally:
        for line in lines:
            terminalreporter.write_line(line)


def _totals() -> Iterator[str]:
    if not noted("totals"):
        return
    totals: Counter[str] = Counter()
    for of_block in noted("totals"):
        totals.update(of_block)
    names = ("replayed", "recorded", "sent live", "scripted", "refused", "unused")
    parts = [f"{totals[name]:,} {name}" for name in names if totals[name]]
    if totals["tokens"]:
        parts.append(f"{count(totals['tokens'], 'token')} saved")
    if totals["unchanged"]:
        parts.append(f"{count(totals['unchanged'], 'test')} got the same answers as before")
    yield f"llmcassette: {', '.join(parts) or 'no calls'}"
    if tests := sorted(set(noted("reused"))):
        yield f"llmcassette: {count(len(tests), 'test')} failed on answers that an earlier failed run had paid for:"
        yield from (f"  {printable(test)}" for test in first_of(tests))
        yield "To ask afresh, use mode record, or run `llmcassette reject` first."
    headings = {
        "pending": "failed tests left their cassettes unchanged. What they recorded is in:",
        "kept": "the answers that verify got are in:",
    }
    for topic, heading in headings.items():
        if files := sorted(set(noted(topic))):
            yield f"llmcassette: {heading}"
            yield from (f"  {printable(file)}" for file in first_of(files))
            yield "See it with `llmcassette diff`, and keep it with `llmcassette accept`."
