"""What becomes of a recorder's calls when its block ends: they are saved, compared or checked for unused ones."""

import os
from functools import partial

from llmcassette.base.errors import CassetteDrift, CassetteError
from llmcassette.recorder import explanation
from llmcassette.recorder.config import BlockReport
from llmcassette.recorder.recorder import Recorder
from llmcassette.recorder.saving import Saver


def may_need_another_run(recorder: Recorder) -> bool:
    mode, failed_run = recorder.mode, recorder.failed_run
    if not recorder.tries_variants:
        return False
    if mode.replays and mode.sends:  # a WebSocket that leaves its recording must start again
        finders = [recorder.player.finder, failed_run.finder] if failed_run else [recorder.player.finder]
        if any(one.response.turn for finder in finders for one in finder.pool.exchanges):
            return True
    return (mode.compares and recorder.config.confirms) or recorder.has_variants


def finish(recorder: Recorder, failure: str | None) -> tuple[BlockReport, CassetteError | None]:
    """`failure` names what went wrong in the test. The error in the result is what went wrong here."""
    with recorder.lock:
        recorder.saves_as_it_goes = False
    if recorder.checkpoints:
        recorder.checkpoints.stop()
    with recorder.lock:
        recorder.settle(even_unfinished=True)
        problem = recorder.unraised_problem()
        failure = type(recorder.problems[0]).__name__ if recorder.problems else failure
        report = _report(recorder, ended_well=failure is None)
        if os.getpid() == recorder.process:  # a fork holds only an old copy of the calls, so its parent saves
            try:
                recorder.through(lambda part: part.conclude, partial(_conclude, recorder))(report, failure)
            except CassetteError as error:
                report.ended_well = False
                if problem:
                    problem.note_also(error)
                problem = problem or error
            finally:
                if recorder.saver:
                    recorder.saver.close()
        if recorder.has_variants:
            recorder.player.rule_out_other_variants()
        recorder.config.in_turn.note_ended(recorder.mode, ended_well=report.ended_well)
        recorder.close()
        return report, problem


def _report(recorder: Recorder, *, ended_well: bool) -> BlockReport:
    ledger, player = recorder.ledger, recorder.player
    report = BlockReport(
        recorder.config,
        ledger.replayed,
        ledger.sent,
        player.borrowed_from,
        ended_well,
        refused=len(recorder.problems),
        scripted=ledger.scripted,
        reused=len(recorder.failed_run.reused) if recorder.failed_run else 0,
        refused_requests=recorder.refused_requests,
        not_remembered=ledger.not_remembered,
        scrubber=recorder.scrubber,
    )
    if recorder.has_variants:
        report.variants, report.fitting_variant = len(player.variants), player.fitting_variant
    for kind in recorder.kinds.values():
        kind.conclude(report)
    return report


def _conclude(recorder: Recorder, report: BlockReport, failure: str | None) -> None:
    if recorder.saver and (not recorder.is_trying_a_variant or (failure is None and report.fitting_variant)):
        _save(recorder, recorder.saver, report, failure)
    if recorder.mode.compares and (failure is None or recorder.config.confirms):
        from llmcassette.recorder import verify  # replay does without the code that compares

        verify.conclude(recorder.player, recorder.live(), report)
    elif failure is None and not recorder.mode.sends and not report.variants:
        _judge_unused(recorder, report)


def _save(recorder: Recorder, saver: Saver, report: BlockReport, failure: str | None) -> None:
    if recorder.mode.writes:
        report.warnings += recorder.sender.warnings.values()
    if recorder.mode.writes and failure is None and not recorder.ledger.is_empty:
        saver.save(recorder.recording(), report)
    elif recorder.ledger.has_paid:
        has_finished = failure in (None, CassetteDrift.__name__)
        saver.save_for_review(recorder.recording(stopped_by=None if has_finished else failure), report)


def _judge_unused(recorder: Recorder, report: BlockReport) -> None:
    if recorder.options.on_unused != "ignore" and (unused := recorder.player.unused()):
        report.unused = len(unused)
        if recorder.options.on_unused == "fail":
            raise CassetteError(explanation.unused(unused, recorder.config))
        report.warnings.append(explanation.unused(unused, recorder.config))
