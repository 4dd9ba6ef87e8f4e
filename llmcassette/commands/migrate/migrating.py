"""The phases of a migration, in order."""

import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import tomlkit

from llmcassette.base.errors import CassetteError
from llmcassette.base.ids import RecordingId
from llmcassette.base.project import project_options, project_root
from llmcassette.base.text import count
from llmcassette.commands.carry.staging import Stage
from llmcassette.commands.migrate.job import MigrationJob
from llmcassette.commands.migrate.phases import Findings, NewFile, Phase
from llmcassette.files.finding import find_cassettes, names_under
from llmcassette.files.foreign import ForeignDocument, is_foreign, plugin_file_name
from llmcassette.files.storage import write_atomically
from llmcassette.pytest_plugin.driver import PytestRun, Status
from llmcassette.vcr.old_files import our_path


@dataclass
class Migration:
    root: Path
    before: dict[str, Status]  # each test's outcome, by its name on pytest's command line
    after: dict[str, Status]
    ids: dict[str, str]  # each test's id in a cassette, by the same name
    findings: Findings
    files: list[NewFile] = field(default_factory=list)  # those that passed the proof
    left: dict[str, str] = field(default_factory=dict)  # why a test's file stays as it is, by the test's id
    unmoved: dict[Path, set[str]] = field(default_factory=dict)  # the old files that stay, with their kinds of secret
    sizes: tuple[int, int] = (0, 0)

    @property
    def broken(self) -> list[str]:
        passed = (name for name, status in self.before.items() if status is Status.PASSED)
        return [name for name in passed if self.after.get(name) is not Status.PASSED]


class _Runner:
    def __init__(self, folder: Path, arguments: list[str], announce: Callable[[str], None]) -> None:
        self.stage = Stage(folder)
        self.phase = Phase("before", None, "pytest-recording")
        self._arguments = arguments
        self._announce = announce

    def run(self, name: str, doing: str, only: list[str] | None = None) -> tuple[PytestRun, Findings]:
        self._announce(doing)
        self.phase.name = name
        run = self.stage.run(MigrationJob(self.phase, only), ["--continue-on-collection-errors", *self._arguments])
        return run, _findings_of(run)


def _findings_of(run: PytestRun) -> Findings:
    findings = Findings(uncollected=run.uncollected)
    for told in run.notes(Findings):
        findings.take_from(told)
    for test in run.tests.values():
        if test.failure or test.was_excused:
            findings.errors[test.id] = test.failure or "it is expected to fail"
    return findings


def migrate(arguments: list[str], announce: Callable[[str], None], *, write: bool) -> Migration:
    with tempfile.TemporaryDirectory(prefix="llmcassette-") as folder:
        runner = _Runner(Path(folder), arguments, announce)
        before, seen = runner.run("before", "1 of 3: running the suite as it is, offline")
        if not seen.named_files:
            raise CassetteError("No test is marked vcr. For direct vcr.use_cassette calls, see `llmcassette convert`.")
        root = runner.phase.root = _root(seen.pytest_root or Path.cwd())
        runner.phase.plugin = seen.plugin
        paired, findings = runner.run("pair", "2 of 3: pairing today's requests with the old answers")
        ids = {name: test.id for name, test in paired.tests.items()}
        migration = Migration(root, _outcomes(before), _outcomes(paired), ids, findings)
        # The first run had placeholder keys, and a test may pass only without them.
        failing = set(before.with_status(Status.FAILED)) & set(paired.with_status(Status.FAILED))
        if suspects := sorted(name for name in failing if ids[name] in findings.named_files):
            keyless, _ = runner.run(
                "keyless", f"trying {count(len(suspects), 'failed test')} without placeholder keys", suspects
            )
            migration.before |= dict.fromkeys(keyless.with_status(Status.PASSED), Status.PASSED)
        _pair_as_carry_does(migration, runner)
        migration.files = _candidates(migration, _sharing_test(migration, paired, arguments))
        if migration.files:
            _prove(migration, runner)
    migration.sizes = _sizes(migration.files)
    migration.unmoved = _unmoved(migration, is_whole_run=not paired.filters)
    if write:
        # First, because with it the suite runs on any mix of old and new files.
        _switch_on(root / "pyproject.toml", seen.plugin)
        for file in migration.files:
            file.write()
    return migration


def _root(pytest_root: Path) -> Path:
    """The folder that has the `pyproject.toml`, or that gets one."""
    root, here = project_root(pytest_root), Path.cwd()
    return here if not (root / "pyproject.toml").exists() and root.is_relative_to(here) else root


def _outcomes(run: PytestRun) -> dict[str, Status]:
    return {name: test.status for name, test in run.tests.items()}


def _pair_as_carry_does(migration: Migration, runner: _Runner) -> None:
    """vcrpy answers in the recorded order, so after a dropped or reordered call each request gets another's answer.

    A test that passes only that way keeps vcrpy's pairs.
    """
    findings = migration.findings
    runner.phase.plans = {(use.test, use.path): use.better_plan for use in findings.uses if use.better_plan}
    tests = {test for test, _ in runner.phase.plans}
    if only := [name for name, test in migration.ids.items() if test in tests]:
        run, found = runner.run("re-pair", f"giving {count(len(only), 'test')} the answers in a better order", only)
        better = {migration.ids[name] for name in run.with_status(Status.PASSED)}
        migration.after |= dict.fromkeys(run.with_status(Status.PASSED), Status.PASSED)
        findings.uses = [use for use in findings.uses if use.test not in better]
        findings.uses += [use for use in found.uses if use.test in better]


def _sharing_test(migration: Migration, run: PytestRun, arguments: list[str]) -> Callable[[NewFile], bool]:
    """Tells whether a test that pytest did not even collect may use a file too."""
    seen = set() if any("::" in one for one in arguments) else {Path(test.file) for test in run.tests.values()}

    @cache
    def sources() -> dict[Path, bytes]:
        paths = (migration.root / name for name in names_under(migration.root, lambda name: name.endswith(".py")))
        return {path.resolve(): path.read_bytes() for path in paths if path.is_file()}

    def may_be_shared(file: NewFile) -> bool:
        if all(use.has_own_name for use in file.uses) or not (run.filters or migration.findings.uncollected):
            return False
        name = re.compile(rb"""['"/]%b['".]""" % re.escape(os.fsencode(our_path(file.path).stem)))
        naming_it = {path for path, text in sources().items() if name.search(text)}
        return not naming_it or not naming_it <= seen  # a name that is written nowhere is computed, by any test

    return may_be_shared


def _candidates(migration: Migration, may_be_shared: Callable[[NewFile], bool]) -> list[NewFile]:
    findings = migration.findings
    files: dict[Path, NewFile] = {}
    for use in findings.uses:
        if use.played or use.interactions:
            files.setdefault(use.path, NewFile(use.path, project_options(migration.root))).uses.append(use)
    for name, test in migration.ids.items():
        if test in findings.named_files and (outcome := migration.after[name]) is not Status.PASSED:
            migration.left[test] = findings.errors.get(test) or outcome
    # A test that did not get as far as opening a shared file still names it.
    named = {name for test in migration.left for name in findings.named_files.get(test, ())}
    # Where modules have no folder each, tests of the same name share a file.
    namesakes = {plugin_file_name(RecordingId.parse(test).name).removesuffix(".yaml") for test in migration.left}
    modules = {Path(RecordingId.parse(test).file).stem for test in findings.named_files}
    used_directly = set().union(*findings.direct_calls.values())
    for file in list(files.values()):
        obstacles = {
            "it shares a file with a test that did not pass": file.tests & migration.left.keys()
            or our_path(file.path).stem in named
            or (our_path(file.path).stem in namesakes and file.path.parent.name not in modules),
            "its file may be shared with a test that this run left out": may_be_shared(file),
            "its file is also opened by vcr.use_cassette": file.path in used_directly,
            "its before_save_interaction hook may hide secrets": not all(use.may_store for use in file.uses),
        }
        if cause := next(filter(obstacles.get, obstacles), None):
            migration.left = dict.fromkeys(file.tests, cause) | migration.left
            del files[file.path]
    return list(files.values())


def _prove(migration: Migration, runner: _Runner) -> None:
    """Leaves in `migration.files` those with which all their tests pass, matched strictly."""
    files = migration.files
    failed, findings = _replay(files, migration, runner, "prove", "3 of 3: proving the new files")
    again = [file for file in files if file.tests & (failed | findings.masks.keys())]
    for file in again:
        file.masks = findings.masks
        file.keeps_headers = bool(file.tests & failed)  # a test may read a header that we do not keep by default
    if again:
        doing = f"proving {count(len(again), 'file')} again, with masks or with more headers"
        failed, findings = _replay(again, migration, runner, "recheck", doing)
    for file in again:
        for test in file.tests & failed:
            migration.left[test] = f"it passes only with the old file. {findings.errors.get(test, '')}"
        if file.tests & failed:
            migration.left = (
                dict.fromkeys(file.tests, "it shares a file with a test that needs the old one") | migration.left
            )
            files.remove(file)


def _replay(
    files: list[NewFile], migration: Migration, runner: _Runner, name: str, doing: str
) -> tuple[set[str], Findings]:
    """Stages `files`, and gives the tests that fail with them."""
    for file in files:
        runner.stage.remove(file.path)  # the new one may have another name
        runner.stage.put(file.document())
    tests = set().union(*(file.tests for file in files))
    # The first proof runs every test, since one may depend on another that ran before it.
    only = [name for name, test in migration.ids.items() if test in tests] if name == "recheck" else None
    run, findings = runner.run(name, doing, only)
    return tests - {test.id for test in run.tests.values() if test.status is Status.PASSED}, findings


def _unmoved(migration: Migration, *, is_whole_run: bool) -> dict[Path, set[str]]:
    folders = {use.path.parent for use in migration.findings.uses} | ({migration.root} if is_whole_run else set())
    unmoved = {}
    for path in set(find_cassettes(filter(Path.is_dir, folders))) - {file.path for file in migration.files}:
        if is_foreign(content := path.read_bytes()):
            unmoved[path] = set[str]()
            with suppress(CassetteError):  # `check` says what is wrong with it
                unmoved[path] = ForeignDocument(path, content).secret_kinds
    return unmoved


def _sizes(files: list[NewFile]) -> tuple[int, int]:
    """The bytes before and after, with each payload counted once in each folder."""
    new = {
        (file.path.parent, name): len(content)
        for file in files
        for document in [file.document()]
        for name, content in {file.path.name: document.content, **document.new_blobs}.items()
    }
    return sum(file.uses[0].size for file in files), sum(new.values())


def _switch_on(pyproject: Path, plugin: str) -> None:
    text = pyproject.read_bytes().decode() if pyproject.exists() else ""
    newline = "\r\n" if "\r\n" in text else "\n"
    document = tomlkit.parse(text.replace(newline, "\n"))
    wanted = {"vcr": True} | ({"vcr_plugin": plugin} if plugin == "pytest-vcr" else {})
    tools = document.get("tool", {})
    if "llmcassette" in tools:
        tools["llmcassette"].update(wanted)
        changed = document.as_string()
    else:  # at the end, where it moves nothing
        before = document.as_string()
        gap = "" if not before else "\n" if before.endswith("\n") else "\n\n"
        changed = f"{before}{gap}[tool.llmcassette]\n{tomlkit.dumps(wanted)}"
    write_atomically(pyproject.resolve(), changed.replace("\n", newline).encode(), pyproject)
