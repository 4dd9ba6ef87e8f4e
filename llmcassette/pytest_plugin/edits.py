"""One edit, one message: an edit that broke many tests is shown in full for the first, and summed up once."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pytest

from llmcassette.base.modes import Mode
from llmcassette.base.shell import command_line, in_mode, path_from
from llmcassette.base.text import count, dollars, first_of
from llmcassette.pytest_plugin import private
from llmcassette.pytest_plugin.this_run import paths_given

EDIT = "llm_edit"  # xdist carries a report's attributes to the controller
_MOST_FILES_IN_COMMAND = 5


def shorten_and_sum_up(failures: list[Any], config: pytest.Config) -> Iterator[str]:
    """Call it before pytest prints the failures. JUnit has their whole messages by then."""
    broken = sorted((report for report in failures if hasattr(report, EDIT)), key=lambda report: report.nodeid)
    by_edit: dict[str, list[Any]] = defaultdict(list)
    for report in broken:
        for name in getattr(report, EDIT)["lines"]:
            by_edit[name].append(report)
    if not by_edit:
        return
    # Differences that broke just the same tests were made together, and count as one edit.
    together: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for name, reports in sorted(by_edit.items(), key=lambda entry: -len(entry[1])):
        together[tuple(map(id, reports))].append(name)
    edits = list(together.values())
    for report in broken:
        numbers = [number for number, names in enumerate(edits, 1) if names[0] in getattr(report, EDIT)["lines"]]
        if numbers and len(broken) > 1:
            _shorten(report, numbers, is_first=any(by_edit[edits[number - 1][0]][0] is report for number in numbers))
    yield f"llmcassette: {count(len(edits), 'edit')} broke {count(len(broken), 'test')}. [-recorded-] {{+sent+}}"
    described = [_describe(number, names, by_edit[names[0]]) for number, names in enumerate(edits, 1)]
    yield from (f"  {line}" for entry in first_of(described) for line in entry.splitlines())
    yield f"To record only what changed{f' ({_price(broken)})' if edits[1:] else ''}:"
    yield f"  {in_mode(Mode.MISSING, command_line('pytest', *_files(broken, config)))}"


def _shorten(report: Any, numbers: list[int], *, is_first: bool) -> None:
    which = f"{'edits' if len(numbers) > 1 else 'edit'} {', '.join(map(str, numbers))}"
    # The summary has one command for all, so each failure loses its own.
    private.reword(report, f"CassetteMiss: {which}", getattr(report, EDIT)["text"])
    if not is_first:
        private.leave_out_section(report)


def _describe(number: int, names: list[str], reports: list[Any]) -> str:
    lines = [f"  {getattr(reports[0], EDIT)['lines'][name]}" for name in names]
    return "\n".join([f"edit {number}: {count(len(reports), 'test')}, {_price(reports)} to record", *lines])


def _price(reports: list[Any]) -> str:
    prices = [price for report in reports for price in getattr(report, EDIT)["prices"]]
    if not prices:  # only a function, or a request that is no model call, is to be recorded
        return "no model call"
    if not (known := sum(amount for amount, _ in prices)):
        return f"{count(len(prices), 'call')} of unknown cost"
    return f"{'about' if all(is_whole for _, is_whole in prices) else 'at least'} {dollars(known)}"


def _files(reports: list[Any], config: pytest.Config) -> list[str]:
    """What narrows the command to the broken tests' files, or to what this run was given if they are many."""
    paths = sorted({config.rootpath / report.fspath for report in reports})
    if len(paths) > _MOST_FILES_IN_COMMAND:
        return paths_given(config)
    return [path_from(config.invocation_params.dir, path) for path in paths]
