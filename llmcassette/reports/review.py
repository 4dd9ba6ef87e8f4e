"""A review: every change between two versions of some cassettes, each said once."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property

from llmcassette import providers
from llmcassette.base.exchange import Recording
from llmcassette.base.ids import RecordingId
from llmcassette.base.options import Options, parse_options
from llmcassette.comparison.changes import Aspect, Change, Kind, Pair, excerpt_of, pieces_of, value_text
from llmcassette.comparison.comparing import compare
from llmcassette.comparison.differences import ABSENT, Piece
from llmcassette.comparison.varies import distance
from llmcassette.files.format.document import IMPORTED_TEST, PENDING_SUFFIX
from llmcassette.matching.canonical import request_key
from llmcassette.matching.masks import Masker
from llmcassette.reports.sources import StoredAt, Track, Versions, untracked
from llmcassette.reports.totals import Totals

_Trait = Callable[[StoredAt, Recording], Hashable]


def _requests(recording: Recording) -> tuple[str, ...]:
    return tuple(sorted(request_key(exchange.request) for exchange in recording.exchanges))


# From the surest sign to the weakest.
_TRAITS: list[_Trait] = [
    lambda place, recording: (place.test, _requests(recording)),
    lambda place, _: place.test,
    lambda place, recording: (place.name, _requests(recording)),
    lambda _, recording: _requests(recording),
    lambda place, _: (place.file.rpartition("/")[2], place.name),
    lambda place, _: place.file,
]


def predecessors(versions: Versions) -> dict[StoredAt, StoredAt]:
    variants = defaultdict(list)
    for place in versions.old:
        variants[place.test_place].append(place)
    found = {
        place: _nearest(recording, variants[place.test_place], versions)
        for place, recording in versions.new.items()
        if place.test_place in variants
    }
    kept = {place.test_place for place in found}
    gone = {place: recording for place, recording in versions.old.items() if place.test_place not in kept}
    fresh = {place: recording for place, recording in versions.new.items() if place not in found}
    for trait in _TRAITS:
        if not gone or not fresh:
            break
        formers = _unique(gone, trait)
        for value, place in _unique(fresh, trait).items():
            former = formers.get(value)
            if former and (former.test == place.test != IMPORTED_TEST or _are_alike(gone[former], fresh[place])):
                found[place] = former
                del gone[former], fresh[place]
    return found


def _nearest(new: Recording, variants: list[StoredAt], versions: Versions) -> StoredAt:
    if len(variants) == 1:
        return variants[0]
    asked = set(_requests(new))
    return min(variants, key=lambda place: len(asked.symmetric_difference(_requests(versions.old[place]))))


def _are_alike(old: Recording, new: Recording) -> bool:
    """Tells a test that was renamed and edited from one that was deleted as another was written."""
    was, now = map(_words_asked, (old, new))
    return 4 * len(was & now) >= len(was) + len(now)


def _words_asked(recording: Recording) -> set[str]:
    call = next(filter(None, map(providers.read_call, recording.exchanges)), None)
    asked = [message["content"] for message in call.messages if message["role"] == "user"] if call else []
    return set(" ".join(asked).split())


def _unique(recordings: dict[StoredAt, Recording], trait: _Trait) -> dict[Hashable, StoredAt]:
    """A trait that several share names none of them."""
    places = defaultdict(list)
    for place, recording in recordings.items():
        places[trait(place, recording)].append(place)
    return {value: found[0] for value, found in places.items() if len(found) == 1}


@dataclass(eq=False)
class ChangedTest:
    place: StoredAt
    pairs: list[Pair]
    other_changes: list[Change]  # of what is stored beside the calls
    is_pending: bool
    stopped_early: str
    number: int = 0  # its place in the review, the worst first

    @property
    def file(self) -> str:
        return self.place.file + PENDING_SUFFIX if self.is_pending else self.place.file

    def changes(self) -> Iterator[tuple[Change, Pair | None]]:
        yield from ((change, None) for change in self.other_changes)
        yield from ((change, pair) for pair in self.pairs for change in pair.changes)

    @property
    def has_failed(self) -> bool:
        return self.is_pending and bool(self.stopped_early)

    @cached_property
    def kinds(self) -> list[Kind]:
        found = {change.kind for change, _ in self.changes()}
        return [kind for kind in Kind if kind in found]


@dataclass(slots=True)
class Entry:
    """One change, and everywhere that it was made."""

    change: Change  # as it reads in the first place
    pieces: list[Piece]
    calls: dict[ChangedTest, list[int]] = field(default_factory=dict)

    @property
    def excerpt(self) -> list[Piece]:
        return excerpt_of(self.change, self.pieces)

    @property
    def share_reworded(self) -> float:
        """How much of the text changed, from 0 to 1, if this is reworded prose."""
        if not self.change.is_rewording:
            return 0
        kept = sum(len(piece.text) for piece in self.pieces if piece.op == "same")
        return 1 - 2 * kept / (len(self.change.old) + len(self.change.new))


@dataclass
class Review:
    old_label: str
    new_label: str
    tests: list[ChangedTest] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)
    renames: list[tuple[StoredAt, StoredAt]] = field(default_factory=list)
    old_totals: Totals = field(default_factory=Totals)  # of the tests that changed
    new_totals: Totals = field(default_factory=Totals)

    @cached_property
    def counts(self) -> Counter[Kind]:
        return Counter(entry.change.kind for entry in self.entries)

    @cached_property
    def reworded(self) -> int:
        """How many answers have other prose, in which no rule found another meaning."""
        return sum(any(change.is_rewording for change in pair.changes) for test in self.tests for pair in test.pairs)

    @cached_property
    def for_people(self) -> dict[Kind, list[Entry]]:
        """Each kind that has entries, with the worst first, and the numbers at one path as one entry."""
        by_kind: dict[Kind, list[Entry]] = {}
        for entry in _with_numbers_joined(self.entries):
            by_kind.setdefault(entry.change.kind, []).append(entry)
        return {kind: sorted(by_kind[kind], key=_rank) for kind in Kind if kind in by_kind}


def _rank(entry: Entry) -> tuple[bool, Aspect, float, int]:
    change = entry.change
    # What a tool is told to do matters more than what an answer says, unless it is only prose.
    is_instruction = change.is_argument and not change.is_output and change.aspect is not Aspect.PROSE
    aspect = Aspect.TOOL if is_instruction else change.aspect
    is_urgent = aspect is Aspect.STALE or any(test.has_failed for test in entry.calls)
    worst = aspect if change.kind is Kind.BEHAVIOUR else Aspect.PROSE
    return not is_urgent, worst, -entry.share_reworded, -len(entry.calls)


def _with_numbers_joined(entries: list[Entry]) -> Iterator[Entry]:
    by_path: dict[Hashable, list[Entry]] = {}
    for entry in entries:
        change = entry.change
        if change.aspect is Aspect.NUMBER and change.path:
            by_path.setdefault((change.kind, re.sub(r"\[\d+\]", "[*]", change.subject)), []).append(entry)
        else:
            yield entry
    yield from (alike[0] if len(alike) == 1 else _joined(alike) for alike in by_path.values())


def _joined(entries: list[Entry]) -> Entry:
    entries = sorted(entries, key=lambda entry: -distance(entry.change))  # the test that moved most is named first
    changes, largest = [entry.change for entry in entries], entries[0].change
    was, now = (
        " to ".join(dict.fromkeys(map(value_text, (min(values), max(values)))))
        for values in ([change.old for change in changes], [change.new for change in changes])
    )
    most = f", the most from {value_text(largest.old)} to {value_text(largest.new)}"
    subject = re.sub(r"\[\d+\]", "[*]", largest.subject)
    joined = Entry(replace(largest, subject=subject), [Piece("removed", was), Piece("added", now), Piece("same", most)])
    for entry in entries:
        for test, numbers in entry.calls.items():
            joined.calls[test] = sorted({*joined.calls.get(test, ()), *numbers})
    return joined


def review(versions: Versions, options: Options, track: Track = untracked) -> Review:
    result = Review(versions.old_label, versions.new_label)
    formers = predecessors(versions)
    result.renames = [
        (former, place) for place, former in sorted(formers.items()) if former.test_place != place.test_place
    ]
    # A variant that is dropped was one side of a merge, and no loss to its test.
    still_there = {place.test_place for place in formers.values()}
    removed = {place for place in versions.old if place.test_place not in still_there}
    for place in track(sorted(versions.new.keys() | removed), "Comparing"):
        test = _compare_test(versions, formers.get(place) or place, place, options)
        if test.kinds:
            result.tests.append(test)
            for pair in test.pairs:
                for side, totals in ((pair.old, result.old_totals), (pair.new, result.new_totals)):
                    if side and side.call:
                        totals.add(Totals.of(side.call))
    return with_entries(result)


def with_entries(result: Review) -> Review:
    """Completes a review that has its changed tests."""
    result.entries = _entries(result.tests)
    result.tests.sort(key=lambda test: (not test.has_failed, min(map(_badness, test.changes()))))
    for number, test in enumerate(result.tests, 1):
        test.number = number
    return result


def _badness(found: tuple[Change, Pair | None]) -> tuple[int, Aspect]:
    return list(Kind).index(found[0].kind), found[0].aspect


def _compare_test(versions: Versions, former: StoredAt, place: StoredAt, options: Options) -> ChangedTest:
    # Until a test has its own recording, it replays from an imported one.
    imported = versions.old.get(StoredAt(place.file, IMPORTED_TEST)) if former not in versions.old else None
    old, new = imported or versions.old.get(former, Recording()), versions.new.get(place, Recording())
    if former not in versions.old and not imported:
        old = _repeated_block(versions.old, place, new) or old
    if place not in versions.new:
        new = _repeated_block(versions.new, place, old) or new
    own = parse_options({name: value for name in ("ignore", "mask") if (value := getattr(new, name))}, place.file)
    pairs = compare(old, new, Masker(options.overridden_by(own), new.masks), options.varies | new.varies)
    if imported:
        pairs = [pair for pair in pairs if pair.new]
    while new.stopped_early and pairs and pairs[-1].new is None:  # not removed: the test never got that far
        pairs.pop()
    other_changes = list(_other_changes(old, new)) if place in versions.new else []
    return ChangedTest(place, pairs, other_changes, place in versions.pending, new.stopped_early)


def _repeated_block(version: dict[StoredAt, Recording], place: StoredAt, other: Recording) -> Recording | None:
    """A block that only repeats the one before it is not stored, so that one stands for it if it asks the same."""
    own = RecordingId.parse(place.test).first_variant
    earlier = (
        version.get(StoredAt(place.file, str(own._replace(block=block)))) for block in range(own.block - 1, 0, -1)
    )
    found = next(filter(None, earlier), None)
    return found if found and [one.key for one in found.exchanges] == [one.key for one in other.exchanges] else None


def _other_changes(old: Recording, new: Recording) -> Iterator[Change]:
    for name in {**(old.remembered if not new.stopped_early else {}), **new.remembered} if old.exchanges else ():
        was, now = (recording.remembered.get(name, ABSENT) for recording in (old, new))
        if repr(was) != repr(now):
            yield Change(Kind.REQUEST, f"remembered {name}", was, now)
    for alias in sorted(set(new.allowed_aliases) - set(old.allowed_aliases)) if old.exchanges else ():
        yield Change(Kind.REQUEST, "allowed alias", new=alias)


def _entries(tests: list[ChangedTest]) -> list[Entry]:
    by_value: dict[Hashable, Entry] = {}  # so that a long prompt is compared once, not once for each turn
    by_edit: dict[Hashable, Entry] = {}
    for test in tests:
        for change, pair in test.changes():
            values = (change.kind, change.subject, repr(change.old), repr(change.new), change.sentences)
            if values not in by_value:
                pieces = pieces_of(change)
                # One edit to a template is one entry, whatever each test fills in around it.
                is_template = change.kind is Kind.REQUEST and any(piece.op == "same" for piece in pieces)
                edit = (change.subject, *(piece for piece in pieces if piece.op != "same")) if is_template else values
                by_value[values] = by_edit.setdefault(edit, Entry(change, pieces))
            numbers = by_value[values].calls.setdefault(test, [])
            if pair and pair.latest.number not in numbers[-1:]:
                numbers.append(pair.latest.number)
    order = list(Kind)
    return sorted(
        by_edit.values(), key=lambda entry: (order.index(entry.change.kind), -entry.share_reworded, -len(entry.calls))
    )
