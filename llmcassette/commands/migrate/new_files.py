"""The new version of one old file, put together from what each of its tests did with it."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Exchange, Recording, StoredMask
from llmcassette.base.options import Options
from llmcassette.commands.migrate.steps import Use, digest_of
from llmcassette.files.format.document import IMPORTED_TEST
from llmcassette.files.storage import overwrite
from llmcassette.guards.guards import aliases_in
from llmcassette.matching.masks import Masker
from llmcassette.vcr.old_files import is_another_request, our_path


@dataclass
class NewFile:
    path: Path
    options: Options
    uses: list[Use] = field(default_factory=list)
    masks: dict[str, list[StoredMask]] = field(default_factory=dict)  # by test, besides those for the clock
    keeps_headers: bool = False

    @property
    def tests(self) -> set[str]:
        return {use.test for use in self.uses}

    def recordings(self) -> dict[str, Recording]:
        """What no test played is kept too: a warm cache may have spared a download, and it was paid for."""
        first = self.uses[0]
        played = {place for use in self.uses for place, _ in use.played}
        unplayed = [(place, one) for place, one in enumerate(first.interactions) if place not in played]
        if len(self.tests) == 1:
            recordings = {first.test: self._recording(first, [*self.uses[-1].played, *unplayed])}
        else:
            recordings = {use.test: self._recording(use, use.played) for use in self.uses}
            recordings[IMPORTED_TEST] = replace(self._recording(first, unplayed), imported_from="vcrpy", masks=[])
        return {test: recording for test, recording in recordings.items() if recording.exchanges}

    def write(self) -> None:
        old, target = self.path.read_bytes() if self.path.is_file() else None, our_path(self.path)
        if digest_of(old) != self.uses[0].digest:
            raise CassetteError(f"{self.path} changed meanwhile, so it was left as it is. Run this again.")
        overwrite(target, old if target == self.path else None, dict(self.recordings()))
        if target != self.path and old is not None:
            self.path.unlink()

    def _recording(self, use: Use, calls: list[tuple[int | None, Exchange]] | list[tuple[int, Exchange]]) -> Recording:
        masks = use.masks + self.masks.get(use.test, [])
        masker = Masker(self.options, masks)
        exchanges = []
        for place, exchange in sorted(calls, key=lambda call: len(use.interactions) if call[0] is None else call[0]):
            if (
                place is not None
                and exchange.stale
                and not is_another_request(use.interactions[place], exchange.request, masker)
            ):
                exchange = replace(exchange, stale=False, answered=None)  # it differs only in what is now masked
            if place is not None and self.keeps_headers:
                headers = use.all_headers[place] | exchange.response.headers
                exchange = replace(exchange, response=replace(exchange.response, headers=headers))
            exchanges.append(exchange)
        return Recording(exchanges, allowed_aliases=sorted(aliases_in(exchanges)), masks=masks)
