"""Which tests use the old model, learnt from an offline replay of them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import astuple, replace
from itertools import chain
from typing import TypeVar

from llmcassette import providers
from llmcassette.base.exchange import Exchange
from llmcassette.base.functions import MODELS, function_in
from llmcassette.base.ids import RecordingId
from llmcassette.commands.upgrade.order import Order, Tried, Used
from llmcassette.commands.upgrade.recorder import earlier_recording
from llmcassette.commands.upgrade.significance import runs_to_be_fine
from llmcassette.commands.upgrade.swapping import Swap, models_of
from llmcassette.files.storage import read_document
from llmcassette.guards.guards import Guards
from llmcassette.matching.masks import Masker
from llmcassette.providers.json_lookup import items_at
from llmcassette.pytest_plugin.driver import Outcome
from llmcassette.recorder.config import BlockReport, RecorderConfig
from llmcassette.reports.totals import Totals

_Block = TypeVar("_Block", Used, Tried)


def used_by(report: BlockReport, test: str | None, order: Order) -> Used:
    swap, exchanges = order.swap, _recorded(report)
    old = [one for one in exchanges if swap.applies_to(one.request)]
    used = Used(test, report.config.test, {name for one in exchanges for name in models_of(one.request)}, bool(old))
    for one in exchanges:
        inside = items_at(one.response.body, MODELS) if function_in(one.request) else []
        if any(swap.in_name(name) != name for name in inside):
            used.untried.add(function_in(one.request))
    guards = Guards(report.config.options, list)
    for exchange in old:
        request = swap.in_request(exchange.request)
        if guards.unpinned_model(request) and (verdict := providers.judge(request, swap.new)).kind == "alias":
            used.alias = (
                f"{swap.new} is an alias: the provider can point it at another model while the recordings stay the "
                f"same. Name a snapshot{f', such as {verdict.snapshot}' if verdict.snapshot else ''}, or add it to "
                "allow_aliases. Nothing was sent."
            )
    if order.is_dry_run:
        _price(used, exchanges, report.config, swap)
    return used


def _price(used: Used, exchanges: list[Exchange], config: RecorderConfig, swap: Swap) -> None:
    answered = _answered_earlier(exchanges, config, swap)
    for call in filter(None, map(providers.read_call, exchanges)):
        if not swap.applies_to(call.request):
            used.others.add(Totals.of(call))
            continue
        used.recorded.add(Totals.of(call))
        used.repriced.add(repriced := Totals.of(replace(call, model=swap.in_name(call.model or ""), served_model=None)))
        if used.repriced.calls > answered:
            used.unpaid.add(repriced)


def _answered_earlier(exchanges: list[Exchange], config: RecorderConfig, swap: Swap) -> int:
    """A later request holds the new model's answers, so one request in common has to show that the test is the same."""
    earlier = earlier_recording(config, swap, exchanges)
    if earlier is None:
        return 0
    key = Masker(config.options, earlier.masks).request_key
    answered = [
        key(swap.back.in_request(one.request)) for one in earlier.exchanges if swap.back.applies_to(one.request)
    ]
    return len(answered) if any(key(one.request) in answered for one in exchanges) else 0


def estimate(by_test: dict[str, list[Used]], samples: int) -> tuple[Totals, Totals]:
    """The least that is sent, if every test is fine, and the most, if none is and every judge is asked again."""
    least, most = Totals(), Totals()
    # The first run sets a shared fixture up once. Each sample of each test does so again.
    for block in {id(block): block for blocks in by_test.values() for block in blocks}.values():
        if block.unpaid.calls:
            _add(least, 1, block.unpaid)
            _add(most, 1, block.unpaid, block.others)
    looks = runs_to_be_fine(samples) - 1 if samples else 0
    for block in chain.from_iterable(by_test.values()):
        _add(least, looks, block.repriced)
        _add(most, looks + samples, block.repriced, block.others)
        _add(most, samples, block.recorded, block.others)
    return least, most


def _add(total: Totals, times: int, *parts: Totals) -> None:
    for part in parts:
        total.add(Totals(*(times * value for value in astuple(part))))


def _recorded(report: BlockReport) -> list[Exchange]:
    """A test that fails may have stopped before it reached the old model."""
    document = None if report.ended_well else read_document(report.config.path)
    recording = document and document.recording(report.config.test)
    return recording.exchanges if recording else report.replayed


def blocks_by_test(blocks: Iterable[_Block], tests: dict[str, Outcome]) -> dict[str, list[_Block]]:
    """The block of a fixture that outlives tests belongs to each test that asks for the fixture."""
    found: dict[str, list[_Block]] = defaultdict(list)
    files = {name: RecordingId.parse(test.id).file for name, test in tests.items()}
    test_files = set(files.values())
    for block in blocks:
        if block.test is not None and not fixture_of(block):
            found[block.test].append(block)
            continue
        file, fixture = RecordingId.parse(block.owner).file, fixture_of(block)
        for name, test in tests.items():
            if (files[name] == file or file not in test_files) and (not fixture or fixture in test.fixtures):
                found[name].append(block)
    return found


def fixture_of(block: Used | Tried) -> str:
    name = RecordingId.parse(block.owner).function
    return name.removeprefix("fixture ") if name.startswith("fixture ") else ""
