"""`migrate`'s parts of a recorder: one converts the old files as a test plays them, the other proves the result."""

import os
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice

from llmcassette.base.errors import CassetteError, CassetteMiss
from llmcassette.base.exchange import Exchange, Request, StoredMask
from llmcassette.base.options import Options
from llmcassette.commands.carry.guessing import Guessing
from llmcassette.commands.carry.recorder import Carrying
from llmcassette.commands.carry.staging import digest_of
from llmcassette.commands.migrate.narrowest_mask import clock_masks, folder_masks, masks_between
from llmcassette.commands.migrate.phases import Findings, Phase, Use
from llmcassette.files.foreign import IN_BODY, KEY, kinds_in
from llmcassette.matching.canonical import canonical, with_key
from llmcassette.matching.masks import NAMED, Masker, apply_masks, lacks_headers
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.player import Player
from llmcassette.recorder.recorder import Asked, Part, Recorder
from llmcassette.recorder.session import Session
from llmcassette.redaction.secrets import credentials_in_environment
from llmcassette.vcr.old_files import OldFile, comparable, our_path, stored_form
from llmcassette.vcr.recorder import VcrSuite

# Tests read rate limits and the like, but these say whose account it was.
_IDENTIFYING = ("organization", "project", "workspace", "account", "cookie", "auth", "key", "token-id")


def take_part_in(session: Session, phase: Phase, findings: Findings) -> None:
    session.parts.append(partial(_Converting if phase.name in ("pair", "re-pair") else _Proving, phase, findings))


def _suite_of(recorder: Recorder) -> VcrSuite | None:
    """None in a block that is not the cassette of a `vcr` mark."""
    suite = recorder.part(VcrSuite)
    return None if suite is None or suite.test.is_inner else suite


class _Converting(Part):
    """The suite's `match_on` says which old calls may answer a request, and `carry`'s pairing which of them does."""

    def __init__(self, phase: Phase, findings: Findings, recorder: Recorder) -> None:
        super().__init__(recorder)
        self._phase = phase
        self._findings = findings
        self._guessing: dict[OldFile, tuple[list[Exchange], Guessing]] = {}

    def open_players(self, rest: Callable[[], list[Player]]) -> list[Player]:
        if suite := _suite_of(self.recorder):
            suite.choose = self._choose
            # An old file may hold a key that no request carries today.
            self.recorder.scrubber.redactor.learn(credentials_in_environment())
            # A test with no file may still expect its request to fail, as it did under vcrpy.
            own = suite.test.paths[0]
            if not suite.old_files and not our_path(own).exists():
                suite.old_files = [OldFile(own, None, [], suite.test.settings)]
        return rest()

    def _choose(self, file: OldFile, request: Request, matching: Iterator[int]) -> int | None:
        recorder = self.recorder
        plan = self._phase.plans.get((recorder.config.test, file.path), {})
        if not (places := list(matching if plan else islice(matching, 1))):
            return None
        if file not in self._guessing:
            old = [stored_form(one, recorder.options, recorder.scrubber.redactor) for one in file.interactions]
            self._guessing[file] = old, Guessing(old, recorder.player.masker.comparable_with(old).request_key, plan)
        old, guessing = self._guessing[file]
        request = comparable(old[places[0]], recorder.scrubber.redactor.request(request))
        if not plan:
            guessing.note_guess(request, old[places[0]])
            return places[0]
        guess = guessing.guess(request, may_repeat=False)
        return next((place for place in places if old[place] is guess), places[0])

    def conclude(
        self, rest: Callable[[BlockReport, str | None], None], report: BlockReport, failure: str | None
    ) -> None:
        if suite := _suite_of(self.recorder):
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
            self._guessing[file][1].review().better_plan if file in self._guessing else {},
        )

    def _clean(self, exchange: Exchange) -> Exchange:
        """A credential that a later call carried may have shown in this one."""
        return with_key(self.recorder.scrubber.again(exchange))


class _Proving(Carrying):
    """In the phase `prove`, a request that misses is given the masks under which it is the one that it pairs with."""

    def __init__(self, phase: Phase, findings: Findings, recorder: Recorder) -> None:
        super().__init__(recorder, {})
        self._phase = phase
        self._findings = findings
        self._masks: list[StoredMask] = []

    def sources(self) -> list[Player]:
        return super().sources() if self._phase.name == "prove" and _suite_of(self.recorder) else []

    def masker_for_pairing(self) -> Masker:
        return Masker(self.recorder.options.overridden_by(Options(mask=tuple(NAMED))))

    def objection(self, old: Exchange, request: Request, asked: Asked, masker: Masker) -> CassetteError | None:
        def masks_for(call: Exchange) -> list[StoredMask] | None:
            forms = (masker.apply(canonical(one)) for one in (call.request, request))
            return None if lacks_headers(call) else masks_between(*forms)  # it was not played while converting

        masks, rivals = masks_for(old), map(masks_for, self.recorder.player.unused())
        if not masks or any(rival and len(rival) < len(masks) for rival in rivals):  # or they may hide the question
            return self.recorder.explain_miss(asked.request)
        self._masks += [mask for mask in masks if mask not in self._masks]
        return None

    def conclude(
        self, rest: Callable[[BlockReport, str | None], None], report: BlockReport, failure: str | None
    ) -> None:
        if any(self.review()):
            raise CassetteMiss("Its requests differ from run to run, and cannot be told apart.")
        if self._masks:
            self._findings.masks[self.recorder.config.test] = self._masks
        rest(report, failure)
