"""Which old recording each new one stands for, though its file or its test was renamed."""

from collections import defaultdict
from collections.abc import Callable, Hashable

from llmcassette import providers
from llmcassette.base.exchange import Recording
from llmcassette.fileformat.document import IMPORTED_TEST
from llmcassette.matching.canonical import request_key
from llmcassette.review.sources import Place, Versions

_Trait = Callable[[Place, Recording], Hashable]


def _requests(recording: Recording) -> tuple[str, ...]:
    return tuple(sorted(request_key(exchange.request) for exchange in recording.exchanges))


# From the surest sign to the weakest.
_TRAITS: list[_Trait] = [
    lambda place, recording: (place.test, _requests(recording)),
    lambda place, _: place.test,
    lambda place, recording: (place.test.partition("::")[2], _requests(recording)),
    lambda _, recording: _requests(recording),
    lambda place, _: (place.file.rpartition("/")[2], place.test.partition("::")[2]),
    lambda place, _: place.file,
]


def predecessors(versions: Versions) -> dict[Place, Place]:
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


def _nearest(new: Recording, variants: list[Place], versions: Versions) -> Place:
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


def _unique(recordings: dict[Place, Recording], trait: _Trait) -> dict[Hashable, Place]:
    """A trait that several share names none of them."""
    places = defaultdict(list)
    for place, recording in recordings.items():
        places[trait(place, recording)].append(place)
    return {value: found[0] for value, found in places.items() if len(found) == 1}
