"""What a block has done so far: its calls, remembered values and rates, and the recording that they make."""

import copy
import math
import re
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from datetime import date, datetime, timezone
from itertools import count
from typing import Any, TypeAlias
from uuid import UUID
from zoneinfo import ZoneInfo

from llmcassette.base.bodies import MAX_JSON_DEPTH
from llmcassette.base.clock import frozen_time
from llmcassette.base.errors import CassetteConfigError
from llmcassette.base.exchange import Exchange, RecordedRate, Recording
from llmcassette.base.project import way_back
from llmcassette.guards.guards import Guards, content_of
from llmcassette.matching.canonical import with_key
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.live import LiveCall
from llmcassette.recorder.own_server import OwnServer
from llmcassette.redaction.scrubber import Scrubber

Entry: TypeAlias = Exchange | LiveCall  # a call that was replayed or scripted, or one that was sent

# Set to a new object for each trial of a sample, so that concurrent trials do not see each other's calls.
trial: ContextVar[object] = ContextVar("llmcassette_trial", default=None)


class Ledger:
    def __init__(self, config: RecorderConfig, scrubber: Scrubber, own_server: OwnServer) -> None:
        self.calls: list[Entry] = []  # in the order of their requests
        self.remembered: dict[str, Any] = {}
        self.not_remembered: list[str] = []  # the names whose function was called during replay
        self.rates: dict[str, RecordedRate] = {}
        # Set if some calls are stored in another order, as the turns of a connection stand together.
        self.in_stored_order: Callable[[list[Entry]], Iterable[Entry]] | None = None
        self._config, self._scrubber, self._own_server = config, scrubber, own_server
        self._trials: list[object] = []  # the trial that made each call
        self._played: dict[int, Exchange] = {}  # by their place, the calls that were replayed with this run's values
        self._scrubbed: dict[Exchange, tuple[int, Exchange]] = {}  # with how many credentials were known then

    def add(self, call: Entry) -> None:
        if isinstance(call, Exchange) and call.original:
            self._played[len(self.calls)], call = call, call.original
        self.calls.append(call)
        self._trials.append(trial.get())
        self._own_server.note_call(call if isinstance(call, LiveCall) else call.request)

    def made(self, of_trial: object = None, *, as_played: bool = False) -> list[Entry]:
        """The calls that a replay would make too: as they are stored, or else as the application got them."""
        played = self._played if as_played else {}
        return [
            played.get(place, call)
            for place, (call, maker) in enumerate(zip(self.calls, self._trials, strict=True))
            if of_trial is None or maker is None or maker is of_trial
            if isinstance(call, Exchange) or not self._is_left_out(call)
        ]

    def _is_left_out(self, call: LiveCall) -> bool:
        is_overcome = call.was_overcome and not self._config.options.keep_retries
        return call.is_refused or call.is_filtered_out or is_overcome or self._own_server.has(call.request)

    def kept(self) -> list[Entry]:
        """The calls that belong in a recording."""
        return [call for call in self.made() if not _is_scripted(call)]

    def ended(self) -> dict[Exchange, Entry]:
        """Those of them that have ended, by their exchange."""
        return {one: call for call in self.kept() if (one := call if isinstance(call, Exchange) else call.exchange)}

    @property
    def replayed(self) -> list[Exchange]:
        return [call for call in self.calls if isinstance(call, Exchange) and not call.scripted]

    @property
    def sent(self) -> list[Exchange]:
        sent = (call.exchange for call in self.calls if isinstance(call, LiveCall))
        return [exchange for exchange in sent if exchange and not self._own_server.has(exchange.request)]

    @property
    def scripted(self) -> int:
        return sum(map(_is_scripted, self.calls))

    @property
    def is_empty(self) -> bool:
        return self.scripted == len(self.calls) and not self.remembered

    @property
    def has_paid(self) -> bool:
        sent = (call for call in self.calls if isinstance(call, LiveCall))
        return any(call.exchange and call.exchange.response.ok and not self._is_left_out(call) for call in sent)

    def remember(self, name: str, make: Callable[[], Any], stored: list[Any]) -> Any:
        """`stored` are the values that recordings have under this name, the likeliest first."""
        if name not in self.remembered:
            if not stored and not self._config.mode.sends:
                self.not_remembered.append(name)
            self.remembered[name] = stored[0] if stored else _storable(name, make())
        return copy.deepcopy(self.remembered[name])

    def note_rate(self, name: str, passed: int, n: int, calls_before: int) -> None:
        """The calls that were made since there were `calls_before` are the samples of this rate."""
        names = (name if number == 1 else f"{name} {number}" for number in count(1))
        free = next(one for one in names if one not in self.rates)
        first = sum(not _is_scripted(call) for call in self.made()[:calls_before]) + 1
        self.rates[free] = RecordedRate(passed=passed, n=n, first=first, last=len(self.kept()))

    def supplied(self, exchanges: Callable[[], list[Exchange]]) -> Iterator[Any]:
        """The values that replay will give again, so that a time among them is no leak."""
        yield [*self.remembered.values(), frozen_time()]
        # A time in a scripted answer is written anew on each run, so it excuses none in a request that is recorded.
        yield from (content_of(exchange) for exchange in exchanges() if not exchange.scripted)

    def without_secrets(self, call: Entry) -> Exchange:
        """The exchange of a call that has ended, also without the secrets that have become known since."""
        exchange, known = ended_exchange(call), self._scrubber.redactor.credentials_known
        if isinstance(call, LiveCall) and call.credentials_known == known:
            return exchange
        # Each checkpoint asks again, and packs anew whatever is not the very same object.
        if exchange not in self._scrubbed or self._scrubbed[exchange][0] != known:
            self._scrubbed[exchange] = known, with_key(self._scrubber.again(exchange))
        return self._scrubbed[exchange][1]

    def recording(self, stored_form: Callable[[Entry], Exchange], guards: Guards, used: list[Recording]) -> Recording:
        """`used` are the recordings that some of the calls were replayed from."""
        config, redactor = self._config, self._scrubber.redactor
        ended = list(self.ended().values())
        calls = dict.fromkeys(self.in_stored_order(ended) if self.in_stored_order else ended)  # `repeat` adds one often
        sent = [call.request for call in self.calls if isinstance(call, LiveCall)]
        recording = Recording(
            remembered=redactor.value(self.remembered),
            exchanges=list(map(stored_form, calls)),
            allowed_aliases=sorted(guards.allowed_aliases.union(*(one.allowed_aliases for one in used))),
            allowed_timestamps=sorted(guards.allowed_timestamps.union(*(one.allowed_timestamps for one in used))),
            ignore=list(config.own_options.ignore),
            mask=[redactor.text(_spelled(one)) for one in config.own_options.mask],
            rates=self.rates,
            imported_from=next((one.imported_from for one in used if one.imported_from), ""),
            project=way_back(config.root, config.path),
            own_server=list(map(redactor.text, self._own_server.routes(sent))),
        )
        if config.options.varies:
            from llmcassette.comparison.varies import that_apply  # few tests need the code that compares

            recording.varies = that_apply(config.options.varies, recording.exchanges)
        return recording


def ended_exchange(call: Entry) -> Exchange:
    exchange = call if isinstance(call, Exchange) else call.exchange
    assert exchange is not None
    return exchange


def _is_scripted(call: Entry) -> bool:
    return isinstance(call, Exchange) and call.scripted


def _spelled(mask: str | re.Pattern[str]) -> str:
    """As in `pyproject.toml`, where a pattern's flags stand inside it."""
    if isinstance(mask, str):
        return mask
    flags = "".join(letter for letter in "aimsx" if mask.flags & getattr(re, letter.upper()))
    return f"re:(?{flags}){mask.pattern}" if flags else f"re:{mask.pattern}"


def _storable(name: str, value: Any, depth: int = 0) -> Any:
    """A copy of `value` in exactly the types that replay will give back, so that both runs format it alike."""
    if value is None or type(value) in (bool, int, str) or (type(value) is float and math.isfinite(value)):
        return value
    if isinstance(value, datetime):
        offset = value.utcoffset()
        has_named_zone = isinstance(value.tzinfo, ZoneInfo) and value.tzinfo.key
        zone = value.tzinfo if has_named_zone else None if offset is None else timezone(offset)
        return datetime(*value.timetuple()[:6], value.microsecond, zone, fold=value.fold if has_named_zone else 0)
    if isinstance(value, date):
        return date(value.year, value.month, value.day)
    if isinstance(value, UUID):
        return UUID(int=value.int)
    if depth < MAX_JSON_DEPTH and isinstance(value, list):
        return [_storable(name, item, depth + 1) for item in value]
    if depth < MAX_JSON_DEPTH and isinstance(value, dict) and all(type(key) is str for key in value):
        return {key: _storable(name, item, depth + 1) for key, item in value.items()}
    raise CassetteConfigError(
        f"remember({name!r}) cannot store this {type(value).__name__}. It takes JSON values (with lists for tuples, "
        "and text keys), date, datetime and UUID."
    )
