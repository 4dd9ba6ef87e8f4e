"""The recorders of `migrate`'s runs: one pairs today's requests with the old answers, the other proves the result."""

import os
from functools import partial
from pathlib import Path

from llmcassette.base.exchange import Exchange, Request, StoredMask, WireRequest
from llmcassette.commands.migrate.narrowest_mask import clock_masks, folder_masks, masks_between
from llmcassette.commands.migrate.steps import Findings, Step, Use, digest_of
from llmcassette.files.foreign.found_secrets import IN_BODY, KEY, kinds_in
from llmcassette.matching.canonical import canonical, with_key
from llmcassette.matching.masks import NAMED, apply_masks
from llmcassette.recorder.config import RecorderConfig, Report
from llmcassette.recorder.plans import Playback, playback_of
from llmcassette.recorder.session import Session
from llmcassette.redaction.secrets import credentials_in_environment
from llmcassette.vcr import opening
from llmcassette.vcr.old_files import OldFile, our_path, stored_form
from llmcassette.vcr.recorder import VcrRecorder, VcrTest

# Tests read rate limits and the like, but these say whose account it was.
_IDENTIFYING = ("organization", "project", "workspace", "account", "cookie", "auth", "key", "token-id")


def take_part_in(session: Session, step: Step, findings: Findings) -> None:
    opening.recorder_kind = partial(PairingRecorder if step.name == "pair" else ProvingRecorder, step, findings)


class PairingRecorder(VcrRecorder):
    def __init__(self, step: Step, findings: Findings, test: VcrTest, config: RecorderConfig) -> None:
        self._findings = findings
        super().__init__(test, config)
        self._keys = list(credentials_in_environment())
        self._scrubber.redactor.learn(self._keys)  # an old file may hold one that no request carries today

    def _old_files(self) -> list[OldFile]:
        """A test with no file may still expect its request to fail, as it did under vcrpy."""
        files, own = super()._old_files(), self.test.paths[0]
        return files if files or our_path(own).exists() else [OldFile(own, None, [], self.test.settings)]

    def _conclude(self, report: Report, failure: str | None) -> None:
        self._findings.uses += map(self._use_of, self.old_files)
        super()._conclude(report, failure)

    def _use_of(self, file: OldFile) -> Use:
        redactor = self._scrubber.redactor
        everything = self.options.model_copy(update={"keep_headers": ("*",)})
        interactions = [stored_form(one, self.options, redactor) for one in file.interactions]
        # Only now does the redactor know the credentials of all of them.
        complete = [stored_form(one, everything, redactor).response.headers for one in file.interactions]
        played = [(one.place, self._clean(one.exchange)) for one in self.played if one.file is file]
        secrets = kinds_in(file.originals)
        if KEY not in secrets and any(os.fsencode(key) in (file.content or b"") for key in self._keys):
            secrets.add(IN_BODY)
        masks: list[StoredMask] = []
        for place, exchange in played:
            old = canonical(Request("GET", "http://-") if place is None else interactions[place].request)
            form = self._player.masker.apply(canonical(exchange.request))
            masks += folder_masks(apply_masks(form, masks), self.config.root)
            masks += clock_masks(apply_masks(form, masks), old)
        return Use(
            self.config.test,
            file.path,
            len(file.content or b""),
            digest_of(file.content),
            self.test.has_own_name and file.path == self.test.paths[0],
            played,
            list(map(self._clean, interactions)),
            [{name: one[name] for name in one if not any(word in name for word in _IDENTIFYING)} for one in complete],
            masks,
            secrets,
            self.test.settings.may_store,
        )

    def _clean(self, exchange: Exchange) -> Exchange:
        """A credential that a later call carried may have shown in this one."""
        return with_key(self._scrubber.again(exchange))


class ProvingRecorder(VcrRecorder):
    """Replays from the staged files. In the step `prove`, a request that misses is given the masks that it needs."""

    def __init__(self, step: Step, findings: Findings, test: VcrTest, config: RecorderConfig) -> None:
        self._step = step
        self._findings = findings
        super().__init__(test, config)

    def _old_files(self) -> list[OldFile]:
        unstaged = [path for path in self.test.paths if not self._step.staged(path).exists()]
        return [file for path in unstaged if (file := OldFile.at(path, self.test.settings))]

    def _readable(self, path: Path) -> Path | None:
        return staged if (staged := self._step.staged(path)).exists() else super()._readable(path)

    def replay(self, request: Request, wire: WireRequest) -> Playback | None:
        playback = super().replay(request, wire)
        if playback or self._step.name != "prove":
            return playback
        sent = canonical(self._scrubber.redactor.request(request))
        fits = [
            (masks, pool, place)
            for player in (self._player, *self._player.others)
            for pool in [player.finder.pool]
            for place, exchange in enumerate(pool.exchanges)
            if place not in pool.used and exchange.key_version > 1
            if (masks := masks_between(player.masker.apply(pool.forms[place]), player.masker.apply(sent)))
        ]
        if not fits:
            return None
        # Concurrent calls come in any order, and the masks that fit another's recording would hide the question.
        masks, pool, place = min(fits, key=lambda fit: len(fit[0]) + sum(one["mask"] not in NAMED for one in fit[0]))
        needed = self._findings.masks.setdefault(self.config.test, [])
        needed += [mask for mask in masks if mask not in needed]
        pool.used.add(place)
        self._note(exchange := pool.exchanges[place])
        self.asked_with[exchange] = self._in_vcr_shape(wire)
        return playback_of(exchange, wire, lambda: None, self.options.pace)
