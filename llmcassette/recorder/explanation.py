"""What a recorder says when it cannot answer: the cause, the nearest recording, and the command that mends it."""

import json
import os
import re
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from llmcassette import providers
from llmcassette.base.clock import real_time
from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import KEY_VERSION, Exchange, Request, WireRequest
from llmcassette.base.functions import function_in
from llmcassette.base.ids import RecordingId
from llmcassette.base.modes import VARIANT_VARIABLE, Mode
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.base.paths import format_path
from llmcassette.base.shell import with_variable
from llmcassette.base.text import count, printable
from llmcassette.comparison.misses import (
    Candidate,
    describe_differences,
    describe_request,
    differences_from,
    edits_in,
    nearest,
    side_call_advice,
)
from llmcassette.files.foreign import is_foreign, plugin_file_name
from llmcassette.files.format.document import IMPORTED_TEST, PENDING_SUFFIX, SUFFIXES
from llmcassette.files.storage import pending_path, read_document
from llmcassette.guards.guards import Guards, timestamp_fixes
from llmcassette.matching.canonical import canonical, request_key
from llmcassette.matching.masks import Masker
from llmcassette.recorder.config import RecorderConfig
from llmcassette.recorder.live import Chains
from llmcassette.recorder.player import Player

MOST_FILES_SEARCHED = 5000
_MOST_FILES_READ = 20
_KEY = re.compile(rb'key"?: "?([0-9a-f]{64})')


class Holder(NamedTuple):
    file: Path
    test: RecordingId
    still_exists: bool  # as far as its source file shows


def holders_of(keys: set[str], config: RecorderConfig) -> list[Holder]:
    """Those of other tests. One with this test's name comes first, since a test that was moved keeps that."""
    folder = config.root / config.options.dir
    candidates = folder.rglob("*") if config.path.is_relative_to(folder) else config.path.parent.glob("*")
    files = []
    with suppress(OSError):
        for path in islice(candidates, MOST_FILES_SEARCHED):
            if path.suffix in SUFFIXES and path.is_file() and keys & _keys_in(path, path.stat().st_mtime_ns):
                files.append(path)
    files.sort(key=lambda path: (path != config.path, path.name != config.path.name, path))
    own = config.id.first_block
    holders = []
    for path in files[:_MOST_FILES_READ]:
        with suppress(CassetteError):
            document = read_document(path)
            for recording_id, recording in document.recordings.items() if document else ():
                test = RecordingId.parse(recording_id).first_block
                if (test, path) != (own, config.path) and any(one.key in keys for one in recording.exchanges):
                    holders.append(Holder(path, test, test != own and _still_exists(test, config.root)))
    return sorted(holders, key=lambda holder: holder.test.name != own.name)


@lru_cache(maxsize=MOST_FILES_SEARCHED)
def _keys_in(path: Path, _modified: int) -> set[str]:
    return {key.decode() for key in _KEY.findall(path.read_bytes())}


def _still_exists(test: RecordingId, root: Path) -> bool:
    function = test.function.removeprefix("fixture ")
    try:
        source = (root / test.file).read_bytes()
    except (OSError, ValueError):
        return False
    return function == "main" or bool(re.search(rb"\bdef %s\b" % re.escape(function.encode()), source))


FORKED = (
    "This request comes from a forked process, whose calls the parent's cassette would never see, so it was not sent. "
    "Use threads, or open a cassette with its own name in the child."
)


class Edit(NamedTuple):
    """What made a request miss."""

    lines: dict[str, str]  # each difference from the nearest recording, by a name that other tests can share
    unanswered: list[Exchange]  # the recorded calls that the test did not get to replay


def miss(config: RecorderConfig, *paragraphs: str, mode: Mode = Mode.MISSING) -> CassetteMiss:
    """`mode` is the cheapest that mends it."""
    return CassetteMiss("\n\n".join(paragraphs), config.record_command(mode))


def explain_miss(
    request: Request, config: RecorderConfig, player: Player, guards: Guards, replayed: list[Exchange]
) -> CassetteMiss:
    """`request` is already redacted."""
    form = canonical(request)
    masked = player.masker.apply(form)
    where, asked = printable(config.shown_path), f"  {describe_request(request)}"
    noun = "call" if function_in(request) else "request"
    mode = Mode.RECORD if _continues_a_chain(request, replayed) else Mode.MISSING
    if samples := player.finder.samples_of(request):
        return miss(
            config,
            f"This {noun} was made more often than it was recorded: {where} has {count(samples, 'answer')} "
            f"for it, all used up.\n{asked}",
            "Record again to get a new sample for each call, or add repeat=True to reuse the recorded ones.",
            mode=mode,
        )
    advice: list[str] = []
    edit = None
    if player.document is None:
        paragraphs = [f"The cassette {where} does not exist, so this {noun} has no recording.\n{asked}"]
    else:
        paragraphs = [f"This {noun} has no recording in {where}.\n{asked}"]
        pool = player.finder.pool
        candidates = [
            Candidate(_label(number, config, player), player.masker.apply(stored), number in pool.used)
            for number, stored in enumerate(pool.forms)
        ]
        if candidate := nearest(masked, candidates):
            place = candidates.index(candidate)
            fair = Masker(DEFAULT_OPTIONS).comparable_with([pool.exchanges[place]])
            differing = differences_from(fair.apply(candidate.form), fair.apply(masked))
            lines, advice = describe_differences(differing, candidate)
            owner = player.owners[place]
            left = (at for at, maker in enumerate(player.owners) if maker == owner and at not in pool.used)
            if not _is_another_test(RecordingId.parse(owner), config):
                edit = Edit(edits_in(differing), [pool.exchanges[at] for at in left])
            paragraphs.append("\n".join(lines))
    if leak := guards.timestamp_leak(masked, real_time()):
        advice = [line for line in advice if 'mask=["timestamp"]' not in line]
        found = f"{format_path(leak.path) or 'The body'} holds the current time ({leak.value})"
        advice.append(f"{printable(found)}, so no recording can match it for long.\n{timestamp_fixes(leak.value)}")
    elsewhere, is_anothers = _elsewhere(request, config, player)
    advice += _alias_advice(request, guards) + elsewhere + side_call_advice(request)
    if imported := next(
        (recording.imported_from for recording in player.sources.values() if recording.imported_from), ""
    ):
        advice.append(
            f"This recording was made by {printable(imported)}, which by default does not compare request bodies, "
            "so it may have been stale for a while without any test failing."
        )
    if len(player.variants) > 1 and not config.attempt.is_in_body:
        if number := player.variant_holding(request):
            command = with_variable(VARIANT_VARIABLE, str(number), config.record_command(Mode.MISSING))
            advice = [f"A merge left several recordings, and a run replays only one. Number {number} has this request."]
            return CassetteMiss("\n\n".join([paragraphs[0], *advice]), command)
        advice.append(
            f"A merge left this test {len(player.variants)} recordings, and a run replays only one. pytest tries each. "
            f"Elsewhere, choose another with {VARIANT_VARIABLE}=2."
        )
    error = miss(config, *paragraphs, *advice, mode=mode)
    error.suggests_option = bool(leak) or is_anothers
    error.edit = edit if mode is Mode.MISSING and not is_anothers else None  # the summary's advice would be wrong
    return error


def _is_another_test(owner: RecordingId, config: RecorderConfig) -> bool:
    """A new test in a shared file is no edit of its neighbour. A test that is gone may be this one, renamed."""
    is_same_function = (owner.file, owner.function) == (config.id.file, config.id.function)
    return not is_same_function and _still_exists(owner, config.root)


def _continues_a_chain(request: Request, replayed: list[Exchange]) -> bool:
    """Whether it builds on something that the server kept for a replayed call, which mode `missing` refuses."""
    chains = Chains()
    for exchange in replayed:
        chains.note_replayed(exchange)
    return bool(chains.follows_replayed_call(WireRequest(request.method, request.url, {}, _as_json(request))))


def _as_json(request: Request) -> bytes:
    return json.dumps(request.body, default=str).encode()


def _label(number: int, config: RecorderConfig, player: Player) -> str:
    owner = player.owners[number]
    if player.own:
        return f"call {number + 1} of {len(player.owners)}"
    return "an imported call" if owner == IMPORTED_TEST else f"a call of {printable(owner)}"


def _alias_advice(request: Request, guards: Guards) -> list[str]:
    if not guards.unpinned_model(request):
        return []
    return [
        printable(
            f'"{name}" is an alias, which recording refuses. Use '
            + (f'"{verdict.snapshot}"' if verdict.snapshot else "a snapshot")
            + f', or add allow_aliases=["{name}"].'
        )
        for _, name in providers.named_models(request)
        if (verdict := providers.judge(request, name)).kind == "alias"
    ]


def _elsewhere(request: Request, config: RecorderConfig, player: Player) -> tuple[list[str], bool]:
    """Where else the very same request is recorded, and whether that is by another test which still exists."""
    keys = {request_key(request, version) for version in range(1, KEY_VERSION + 1)}
    with suppress(CassetteError):
        pending = read_document(pending_path(config.path))
        recording = pending.recording(config.test) if pending else None
        if recording and any(exchange.key in keys for exchange in recording.exchanges):
            return [
                f"It was recorded in a run that failed, and waits in {printable(config.shown_path)}{PENDING_SUFFIX}. "
                "Mode missing takes it from there. Or see it with `llmcassette diff`, and keep it with "
                "`llmcassette accept`."
            ], False
    if player.document is None and (namesake := _foreign_namesake(config)):
        return [
            f"{printable(config.shown(namesake))} is a vcrpy cassette of the same name. Give that path, "
            "or move the whole suite with `llmcassette migrate`."
        ], False
    holders = holders_of(keys, config)
    if player.document is None and (former := [one for one in holders if not one.still_exists]):
        shown = printable(config.shown(former[0].file))
        return [
            f"{shown} holds this request. If the test was moved or renamed, run `llmcassette carry`. "
            "If its cassette was renamed, rename that file."
        ], False
    if others := [one for one in holders if one.still_exists]:
        where = "the same file" if others[0].file == config.path else printable(config.shown(others[0].file))
        return [
            f"{printable(str(others[0].test))} has this very request in {where}, but each test replays only its own. "
            "If they share one call, as behind functools.cache, only the first to run makes it. Then give that call "
            'a cassette of its own: put @llm_cassette("shared.yaml") on the function that makes it, below the cache.'
        ], True
    return [], False


def _foreign_namesake(config: RecorderConfig) -> Path | None:
    """Looks for the cassette's name, and for the name that pytest-recording would give the test's."""
    names = {config.path.name, plugin_file_name(config.id.name)}
    for number, (folder, folders, files) in enumerate(os.walk(config.root)):
        is_searched = number < MOST_FILES_SEARCHED and "pyvenv.cfg" not in files
        folders[:] = [name for name in folders if is_searched and name[0] != "." and name != "node_modules"]
        for path in (Path(folder, name) for name in sorted(names.intersection(files))):
            with suppress(OSError):
                if is_foreign(path.read_bytes()):
                    return path
    return None


def brief_miss(request: Request, config: RecorderConfig) -> CassetteMiss:
    return miss(
        config, f"This request has no recording in {printable(config.shown_path)}.\n  {describe_request(request)}"
    )


def read_too_far(request: Request, config: RecorderConfig) -> CassetteMiss:
    return miss(
        config,
        f"The test read further into a response than it did when {printable(config.shown_path)} was recorded, "
        f"so the rest is unknown.\n  {describe_request(request)}",
        mode=Mode.RECORD,
    )


def broken_chain(request: Request, link: str, config: RecorderConfig) -> CassetteMiss:
    return miss(
        config,
        f"This request builds on {printable(link)}, which the server keeps. Mode `missing` cannot mix replayed and "
        f"new calls in such a chain, so use mode `record`.\n  {describe_request(request)}",
        mode=Mode.RECORD,
    )


def more_refusals(problems: list[CassetteError]) -> str:
    kinds = ", ".join(dict.fromkeys(type(problem).__name__ for problem in problems))
    return f"\n{count(len(problems), 'later request')} failed too ({kinds})."


def unused(exchanges: list[Exchange], config: RecorderConfig) -> str:
    listed = "".join(f"\n  {describe_request(exchange.request)}" for exchange in exchanges[:5])
    command = config.record_command(Mode.MISSING)
    return (
        f"The test passed, but left {count(len(exchanges), 'recording')} in {printable(config.shown_path)} unused:"
        f"{listed}\nTo drop what it no longer asks:\n  {command}"
    )


def stopped_early(cause: str, calls: int) -> str:
    return f"The test stopped early ({cause}) after {count(calls, 'call')}, so later calls may be missing."
