"""What a test sees as the `vcr` or `vcr_cassette` fixture."""

from collections import Counter
from typing import Any

from llmcassette.api.cassette import Cassette
from llmcassette.base.exchange import Exchange
from llmcassette.vcr.messages import VcrRequest, response_dict
from llmcassette.vcr.recorder import VcrRecorder


class CassetteView:
    """It answers as vcrpy's `Cassette` does, and has our own as `llmcassette`."""

    def __init__(self, cassette: Cassette, recorder: VcrRecorder) -> None:
        self.llmcassette = cassette
        self.path = self._path = str(cassette.path)
        self.record_mode = recorder.test.settings.record_mode
        self.write_protected = not cassette.mode.sends
        self.old_paths = [recorder.config.shown(file.path) for file in recorder.old_files if file.interactions]
        self._recorder = recorder
        self._stored = recorder.stored_exchanges()
        self._rewound: Counter[Exchange] = Counter()

    @property
    def allow_playback_repeats(self) -> bool:
        return self._recorder.options.repeat or bool(self._recorder.test.settings.get("allow_playback_repeats"))

    @allow_playback_repeats.setter
    def allow_playback_repeats(self, value: bool) -> None:
        self._recorder.test.settings.set("allow_playback_repeats", value)

    def without_secrets(self, text: str) -> str:
        return self._recorder.without_secrets(text)

    def rewind(self) -> None:
        """Like repeats, this matters only to an old file. Ours holds a call as often as the test makes it."""
        self._rewound = Counter(self._recorder.unscripted_exchanges())
        for file in self._recorder.old_files:
            file.play_counts.clear()

    def _rows(self) -> list[tuple[Any, Any, int]]:
        """Each interaction's request and response, and how often it was played."""
        recorder = self._recorder
        rows = [
            (one.request, one.response, file.play_counts[place])
            for file in recorder.old_files
            for place, one in enumerate(file.interactions)
        ]
        plays = Counter(recorder.unscripted_exchanges())
        from_old_files = {one.exchange for one in recorder.played}
        for one in dict.fromkeys([*self._stored, *(one for one in plays if one not in from_old_files)]):
            # The request that a recording has just answered has all its headers, which the stored one lacks.
            request = recorder.asked_with.get(one) or VcrRequest.of_stored(one.request)
            request = VcrRequest.of_stored(one.answered) if one.answered else request
            if one.response.status is not None:
                rows.append(
                    (request, one.response, plays[one] - self._rewound[one] if one in recorder.asked_with else 0)
                )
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
        return not {*self._recorder.unscripted_exchanges()} <= self._recorder.asked_with.keys()

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"llmcassette's stand-in for a vcrpy cassette has no {name!r}")
