"""Opens the cassette of a test that is marked `vcr`, and gives the test what stands for vcrpy's."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llmcassette.api.block import Block
from llmcassette.api.cassette import Cassette
from llmcassette.api.spec import Spec
from llmcassette.base.exchange import Exchange
from llmcassette.base.modes import MODE_VARIABLE, Mode
from llmcassette.recorder.session import current_session
from llmcassette.vcr.messages import VcrRequest, response_dict
from llmcassette.vcr.old_files import OldFile, our_path
from llmcassette.vcr.recorder import VcrSuite, VcrTest


class CassetteView:
    """It answers as vcrpy's `Cassette` does, and has our own as `llmcassette`."""

    def __init__(self, cassette: Cassette, suite: VcrSuite) -> None:
        self.llmcassette = cassette
        self.path = self._path = str(cassette.path)
        self.record_mode = suite.test.settings.record_mode
        self.write_protected = not cassette.mode.sends
        self.old_paths = [suite.recorder.config.shown(file.path) for file in suite.old_files if file.interactions]
        self._suite = suite
        players = suite.recorder.players if cassette.mode.replays else []
        self._stored = [one for player in players for one in player.finder.pool.exchanges]
        self._rewound: Counter[Exchange] = Counter()

    @property
    def allow_playback_repeats(self) -> bool:
        return self._suite.recorder.options.repeat or bool(self._suite.test.settings.get("allow_playback_repeats"))

    @allow_playback_repeats.setter
    def allow_playback_repeats(self, value: bool) -> None:
        self._suite.test.settings.set("allow_playback_repeats", value)

    def _exchanges(self) -> list[Exchange]:
        return [one.original or one for one in self._suite.recorder.exchanges() if not one.scripted]

    def without_secrets(self, text: str) -> str:
        return self._suite.without_secrets(text)

    def rewind(self) -> None:
        """Like repeats, this matters only to an old file. Ours holds a call as often as the test makes it."""
        self._rewound = Counter(self._exchanges())
        for file in self._suite.old_files:
            file.play_counts.clear()

    def _rows(self) -> list[tuple[Any, Any, int]]:
        """Each interaction's request and response, and how often it was played."""
        suite = self._suite
        rows = [
            (one.request, one.response, file.play_counts[place])
            for file in suite.old_files
            for place, one in enumerate(file.interactions)
        ]
        plays = Counter(self._exchanges())
        from_old_files = {one.exchange for one in suite.played}
        for one in dict.fromkeys([*self._stored, *(one for one in plays if one not in from_old_files)]):
            # The request that a recording has just answered has all its headers, which the stored one lacks.
            request = suite.asked_with.get(one) or VcrRequest.of_stored(one.request)
            request = VcrRequest.of_stored(one.answered) if one.answered else request
            if one.response.status is not None:
                rows.append((request, one.response, plays[one] - self._rewound[one] if one in suite.asked_with else 0))
        return rows

    def __len__(self) -> int:
        return len(self._rows())

    @property
    def data(self) -> list[tuple[Any, Any]]:
        return [(request, response_dict(response)) for request, response, _ in self._rows()]

    @property
    def requests(self) -> list[Any]:
        return [request for request, _, _ in self._rows()]

    @property
    def responses(self) -> list[Any]:
        return [response for _, response in self.data]

    @property
    def play_counts(self) -> Counter[int]:
        return Counter({place: plays for place, (_, _, plays) in enumerate(self._rows()) if plays})

    @property
    def play_count(self) -> int:
        return self.play_counts.total()

    @property
    def all_played(self) -> bool:
        return len(self.play_counts) == len(self)

    @property
    def dirty(self) -> bool:
        return not {*self._exchanges()} <= self._suite.asked_with.keys()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"llmcassette's stand-in for a vcrpy cassette has no {name!r}")


def _mode(test: VcrTest) -> Mode | None:
    """Ours wins if one was asked for. None leaves it to the usual rules."""
    run, wanted = current_session(), test.settings.record_mode
    if run.forced_mode or run.mode or os.environ.get(MODE_VARIABLE, "").strip() or wanted == "none":
        return None
    if wanted not in ("once", "new_episodes"):
        return Mode.RECORD
    if run.offline:
        return None
    test.only_adds = wanted == "new_episodes"
    has_file = any(our_path(path).exists() or OldFile.at(path, test.settings) for path in test.paths)
    return Mode.MISSING if test.only_adds else None if has_file else Mode.RECORD


@contextmanager
def opened(test: VcrTest, own: Spec) -> Iterator[CassetteView]:
    """`own` is what the test's `llm_cassette` says, if it has that too."""
    __tracebackhide__ = True
    owner = current_session().owner
    assert owner is not None, "the plugin names the owner before any fixture of a test runs"
    spec = Spec(
        str(our_path(test.paths[0])),
        own.mode or _mode(test),
        test.settings.options().overridden_by(own.options),
        own.file,
    )
    block = Block(spec, owner, parts=[partial(VcrSuite, test)])
    suite = block.recorder().part(VcrSuite)
    assert suite
    # A block that the test or a fixture opens takes the calls from the test's own, and must hide as much.
    parts, inner = (
        current_session().parts,
        partial(VcrSuite, VcrTest(test.settings, [], has_own_name=False, is_inner=True)),
    )
    parts.append(inner)
    try:
        yield CassetteView(block.cassette, suite)
    finally:
        parts.remove(inner)
        block.leave()
        owner.after_teardown.append(partial(block.close, None))  # by then it is known how the test ended
