"""Which `ignore`, `mask` and `varies` entries of `pyproject.toml` have matched anything so far."""

from collections.abc import Callable, Iterator
from functools import cache, partial

from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.base.project import project_options
from llmcassette.comparison.varies import that_apply
from llmcassette.matching.canonical import Canonical, canonical
from llmcassette.matching.masks import Masker
from llmcassette.pytest_plugin.notes import note, noted
from llmcassette.recorder.config import Report


def note_entries(report: Report) -> None:
    for entry, matches in _entries(report):
        if entry not in noted("entries"):
            note("entries", entry)
        if entry not in noted("matched entries") and matches():
            note("matched entries", entry)


def _entries(report: Report) -> Iterator[tuple[str, Callable[[], object]]]:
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
