"""Turns what blocks report, and why they missed, into the plain data that the summary is made from."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, cast

import pytest

from llmcassette import providers
from llmcassette.base.api_keys import missing_key
from llmcassette.base.errors import CassetteMiss
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.base.project import project_options
from llmcassette.comparison.varies import that_apply
from llmcassette.matching.canonical import Canonical, canonical
from llmcassette.matching.masks import Masker
from llmcassette.providers.prices import price_of
from llmcassette.pytest_plugin.edits import EDIT
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.explanation import Edit
from llmcassette.script import lost_faults


def note_report(notes: defaultdict[str, list[Any]], report: BlockReport) -> None:
    config = report.config
    is_recorded = config.mode.writes and report.ended_well
    totals = {
        "replayed": len(report.replayed),
        "recorded" if is_recorded else "sent live": len(report.sent),
        "scripted": report.scripted,
        "refused": report.refused,
        "unused": report.unused,
        "tokens": sum(usage.total_tokens for one in report.replayed if (usage := providers.usage(one))),
        "unchanged": int(is_recorded and bool(report.sent) and not report.wrote),
    }
    totals["sent live"] = totals.get("sent live", 0) + len(report.sent_by_functions)
    notes["totals"].append(totals)
    if report.wrote and report.wrote != config.path:
        notes["kept" if config.mode.compares else "pending"].append(f"{config.shown_path}.new")
    if report.reused and not report.ended_well:
        notes["reused"].append(config.test)
    notes["not remembered"] += ([config.test, name] for name in report.not_remembered)
    if config.mode.sends:
        notes["sent"].append(report.turned_away_by)
    calls = filter(None, map(providers.as_model_call, report.refused_requests))
    if any(missing_key("", call.provider) for call in calls):
        notes["missed with no key"].append(config.test)
    if report.previous:
        notes["lost faults"] += lost_faults.lines_for(report)
    if config.options.ignore or config.options.mask or config.options.varies:
        for entry, matches in _entries(report):
            if entry not in notes["entries"]:
                notes["entries"].append(entry)
            if entry not in notes["matched entries"] and matches():
                notes["matched entries"].append(entry)


def _entries(report: BlockReport) -> Iterator[tuple[str, Callable[[], object]]]:
    """Each `ignore`, `mask` and `varies` entry of `pyproject.toml`, and a test of whether it matched in this block."""
    options = project_options(report.config.root)
    exchanges = [*report.replayed, *report.sent]
    forms = cache(lambda: [*(canonical(one.request) for one in exchanges), *map(canonical, report.refused_requests)])
    for name in ("ignore", "mask"):
        for value in getattr(options, name):
            spelled = value if isinstance(value, str) else f"re:{value.pattern}"
            yield f"{name}: {spelled}", partial(_hides_anything, name, value, forms)
    # After a miss, the answers that an entry is about were never seen.
    for path in options.varies:
        yield f"varies: {path}", partial(bool, True) if report.refused else partial(that_apply, {path: 0}, exchanges)


def _hides_anything(name: str, value: object, forms: Callable[[], list[Canonical]]) -> bool:
    masker = Masker(DEFAULT_OPTIONS.model_copy(update={name: (value,)}))
    return any(masker.apply(form) != form for form in forms())


def attach_edit(report: pytest.TestReport, miss: CassetteMiss, text_without_command: str) -> None:
    edit = cast(Edit, miss.edit)
    calls = [call for exchange in edit.unanswered if (call := providers.read_call(exchange)) and call.response.ok]
    prices = [(float(price.dollars), price.is_whole) for price in map(price_of, calls)]
    setattr(report, EDIT, {"lines": edit.lines, "prices": prices, "text": text_without_command})
