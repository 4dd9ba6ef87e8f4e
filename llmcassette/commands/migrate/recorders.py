"""`migrate`'s parts of a recorder: one pairs today's requests with the old answers, the other proves the result."""

import os
from collections.abc import Callable
from functools import partial

from llmcassette.base.exchange import Exchange, Request, StoredMask
from llmcassette.commands.migrate.narrowest_mask import clock_masks, folder_masks, masks_between
from llmcassette.commands.migrate.phases import Findings, Phase, Use, digest_of
from llmcassette.files.foreign import IN_BODY, KEY, kinds_in
from llmcassette.matching.canonical import canonical, with_key
from llmcassette.matching.masks import NAMED, apply_masks
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.http import Http
from llmcassette.recorder.player import Player
from llmcassette.recorder.recorder import Answer, Asked, Part, Recorder
from llmcassette.recorder.session import Session
from llmcassette.redaction.secrets import credentials_in_environment
from llmcassette.vcr.old_files import OldFile, our_path, stored_form
from llmcassette.vcr.recorder import VcrSuite

# Tests read rate limits and the like, but these say whose account it was.
_IDENTIFYING = ("organization", "project", "workspace", "account", "cookie", "auth", "key", "token-id")


def take_part_in(session: Session, phase: Phase, findings: Findings) -> None:
    session.parts.append(partial(_Pairing if phase.name == "pair" else _Proving, phase, findings))


class _Migrating(Part):
    def __init__(self, phase: Phase, findings: Findings, recorder: Recorder) -> None:
        super().__init__(recorder)
        self._phase = phase
        self._findings = findings

    @property
    def _suite(self) -> VcrSuite | None:
        """None in a block that is not the cassette of a `vcr` mark."""
        suite = self.recorder.part(VcrSuite)
        return None if suite is None or suite.test.is_inner else suite


class _Pairing(_Migrating):
    def open_players(self, rest: Callable[[], list[Player]]) -> list[Player]:
        if suite := self._suite:
            # An old file may hold a key that no request carries today.
            self.recorder.scrubber.redactor.learn(credentials_in_environment())
            # A test with no file may still expect its request to fail, as it did under vcrpy.
            own = suite.test.paths[0]
            if not suite.old_files and not our_path(own).exists():
                suite.old_files = [OldFile(own, None, [], suite.test.settings)]
        return rest()

    def conclude(
        self, rest: Callable[[BlockReport, str | None], None], report: BlockReport, failure: str | None
    ) -> None:
        if suite := self._suite:
            self._findings.uses += [self._use_of(file, suite) for file in suite.old_files]
        rest(report, failure)

    def _use_of(self, file: OldFile, suite: VcrSuite) -> Use:
        redactor = self.recorder.scrubber.redactor
        everything = self.recorder.options.model_copy(update={"keep_headers": ("*",)})
        interactions = [stored_form(one, self.recorder.options, redactor) for one in file.interactions]
        # Only now does the redactor know the credentials of all of them.
        complete = [stored_form(one, everything, redactor).response.headers for one in file.interactions]
        played = [(one.place, self._clean(one.exchange)) for one in suite.played if one.file is file]
        secrets = kinds_in(file.originals)
        if KEY not in secrets and any(
            os.fsencode(key) in (file.content or b"") for key in credentials_in_environment()
        ):
            secrets.add(IN_BODY)
        masks: list[StoredMask] = []
        for place, exchange in played:
            old = canonical(Request("GET", "http://-") if place is None else interactions[place].request)
            form = self.recorder.player.masker.apply(canonical(exchange.request))
            masks += folder_masks(apply_masks(form, masks), self.recorder.config.root)
            masks += clock_masks(apply_masks(form, masks), old)
        return Use(
            self.recorder.config.test,
            file.path,
            len(file.content or b""),
            digest_of(file.content),
            suite.test.has_own_name and file.path == suite.test.paths[0],
            played,
            list(map(self._clean, interactions)),
            [{name: one[name] for name in one if not any(word in name for word in _IDENTIFYING)} for one in complete],
            masks,
            secrets,
            suite.test.settings.may_store,
        )

    def _clean(self, exchange: Exchange) -> Exchange:
        """A credential that a later call carried may have shown in this one."""
        return with_key(self.recorder.scrubber.again(exchange))


class _Proving(_Migrating):
    """Replays from the staged files. In the phase `prove`, a request that misses is given the masks that it needs."""

    def open_players(self, rest: Callable[[], list[Player]]) -> list[Player]:
        if suite := self._suite:
            suite.stand_ins = {
                path: staged for path in suite.test.paths if (staged := self._phase.staged(path)).exists()
            }
            suite.old_files = [file for file in suite.old_files if file.path not in suite.stand_ins]
        return rest()

    def replay(self, rest: Callable[[Asked], Answer | None], asked: Asked) -> Answer | None:
        answer, suite = rest(asked), self._suite
        if answer or not suite or asked.kind is not Http or self._phase.name != "prove":
            return answer
        sent = canonical(self.recorder.scrubber.redactor.request(asked.request))
        fits = [
            (masks, pool, place)
            for player in self.recorder.players
            for pool in [player.finder.pool]
            for place, exchange in enumerate(pool.exchanges)
            if place not in pool.used and exchange.key_version > 1
            if (masks := masks_between(player.masker.apply(pool.forms[place]), player.masker.apply(sent)))
        ]
        if not fits:
            return None
        # Concurrent calls come in any order, and the masks that fit another's recording would hide the question.
        masks, pool, place = min(fits, key=lambda fit: len(fit[0]) + sum(one["mask"] not in NAMED for one in fit[0]))
        needed = self._findings.masks.setdefault(self.recorder.config.test, [])
        needed += [mask for mask in masks if mask not in needed]
        pool.used.add(place)
        self.recorder.note(exchange := pool.exchanges[place])
        suite.asked_with[exchange] = suite.in_vcr_shape(asked.wire)
        return self.recorder.kind(Http).playback(exchange, asked.wire)
