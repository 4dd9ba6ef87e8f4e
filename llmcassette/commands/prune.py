"""`llmcassette prune`: what no test uses. In any doubt a recording stays: deleting one costs money."""

import ast
import os
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated

import typer

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording
from llmcassette.base.ids import RecordingId
from llmcassette.base.project import project_options, project_root
from llmcassette.base.text import count
from llmcassette.commands.output import say, track
from llmcassette.files import finding, payloads
from llmcassette.files.format.blobs import BLOB_FOLDER
from llmcassette.files.format.document import IMPORTED_TEST, Document
from llmcassette.files.storage import update_if_unchanged
from llmcassette.pytest_plugin.driver import Job, Opened, Outcome, PytestRun, Status, run_pytest
from llmcassette.redaction.secrets import is_token_exchange

_TEST_MODULE = re.compile(r"test.*\.py|.*_test\.py")

CONTEXT_SETTINGS = {"ignore_unknown_options": True}


@dataclass(slots=True)
class Cut:
    """What goes from one file."""

    document: Document
    tests: dict[str, Recording | None]  # what is left of each test that loses anything

    @property
    def is_whole_file(self) -> bool:
        return len(self.tests) == len(self.document.tests) and not any(self.tests.values())


@dataclass(slots=True)
class Plan:
    cuts: list[Cut] = field(default_factory=list)
    payloads: list[Path] = field(default_factory=list)


def refuse_if_partial(run: PytestRun) -> None:
    if run.filters:
        problem = f"the run was filtered by {' and '.join(run.filters)}"
    elif run.exit_code:
        problem = f"the run was not green (pytest exited with {run.exit_code})"
    elif left_out := run.with_status(Status.NOT_RUN):
        problem = f"{count(len(left_out), 'test')} did not run, such as {left_out[0]}"
    elif not run.tests:
        problem = "pytest reported no tests"
    else:
        return
    raise CassetteError(f"Nothing was pruned: {problem}. Only a complete, green, unfiltered run shows what is unused.")


def plan_for(root: Path, run: PytestRun) -> Plan:
    root = root.resolve()  # on Windows, the working directory may be a short name, or lie behind a junction
    judge = _Judge(root, run)
    result = Plan()
    files = [path for path in finding.find_cassettes([root]) if not finding.is_pending(path)]
    home = _cassette_folder(root)
    # What a link leads to may be another project's too.
    files = [path for path in files if path == path.resolve() and (judge.root_of(path) or home in path.parents)]
    for path in track(files, "Reading"):
        document = finding.must_read(path)
        if not document.imported_from and (tests := judge.leftovers(document)):
            result.cuts.append(Cut(document, tests))
    planned = {cut.document.path: cut.document.replacing(cut.tests).content for cut in result.cuts}
    # A folder may have nothing left in it but payloads.
    folders = {path.parent for path in files} | {blobs.parent for blobs in home.glob(f"**/{BLOB_FOLDER}")}
    ours = {name for cut in result.cuts for name in cut.document.blob_names()}
    for folder in sorted(folders):
        if folder == folder.resolve():
            is_inside = judge.root_of(folder / BLOB_FOLDER) is not None
            result.payloads += [path for path in payloads.orphans(folder, planned) if is_inside or path.name in ours]
    return result


def _cassette_folder(root: Path) -> Path:
    return finding.absolute(root / project_options(root).dir)


def _projects_near(root: Path) -> dict[Path, Path]:
    """The cassette folder of each project that is in the same repository, or above, below or beside `root`."""
    top = next((above for above in (root, *root.parents) if (above / ".git").exists()), root)  # git may be missing
    files = {top / name for name in finding.names_under(top, lambda name: name == "pyproject.toml")}
    files |= {*root.parent.glob("*/pyproject.toml"), *(above / "pyproject.toml" for above in root.parents)}
    folders = {}
    for file in filter(os.path.isfile, files):
        with suppress(CassetteError, OSError):  # a project whose settings cannot be read records nothing
            folders[file.parent.resolve()] = _cassette_folder(file.parent).resolve()
    return folders


def carry_out(planned: Plan) -> None:
    for cut in planned.cuts:
        update_if_unchanged(cut.document, cut.tests)
    for path in planned.payloads:
        path.unlink(missing_ok=True)


class _Judge:
    def __init__(self, root: Path, run: PytestRun) -> None:
        self._blocks: dict[str, list[Opened]] = defaultdict(list)
        for block in run.blocks:
            self._blocks[block.path.lower()].append(block)  # on macOS, a test may open `A.yaml` as `a.yaml`
        self._by_file: dict[Path, dict[str, Outcome]] = defaultdict(dict)
        for test in run.tests.values():
            self._by_file[Path(test.file)][test.id] = test
        self._roots = {project_root(file.parent) for file in self._by_file}
        self._skipped = [test for test in run.tests.values() if test.status is not Status.PASSED]
        self._idle_fixtures = {name for test in self._skipped for name in test.fixtures}
        scripts = (root / name for name in finding.names_under(root, lambda name: name.endswith(".py")))
        self._uncollected = [file for file in scripts if file.resolve() not in self._by_file]
        self._projects = _projects_near(root)
        self._source = cache(_source)
        self._named = cache(self._cassettes_named_in)

    def root_of(self, path: Path) -> Path | None:
        """The folder that the file's test ids start from, or None if it belongs to a project that did not run."""
        root = next((folder for folder in path.parents if folder in self._roots), None)
        nearest = project_root(path.parent)
        return root if nearest == root or not (nearest / "pyproject.toml").exists() else None

    def _maker_of(self, path: Path, test: str, recording: Recording) -> Path | None:
        """The root of the project whose recording this is, or None unless that is sure to be one that ran."""
        root = (path.parent / recording.project).resolve() if recording.project else self.root_of(path)
        if root not in self._roots:
            return None
        # An older release did not name the project, and two projects may have a test of the same id.
        sharers = [other for other, folder in self._projects.items() if other != root and folder in path.parents]
        return None if any(self._may_have(other, test) for other in sharers) else root

    def _may_have(self, project: Path, test: str) -> bool:
        if test == IMPORTED_TEST:
            return True
        source, function = self._source(project / RecordingId.parse(test).file), _function_of(test)
        return bool(source) and (function == "main" or _mentions(source, function.removeprefix("fixture ")))

    def leftovers(self, document: Document) -> dict[str, Recording | None]:
        path = document.path
        blocks = self._blocks[os.fspath(path).lower()]
        if not blocks and any(self._names(file, path) for file in (*self._by_file, *self._uncollected)):
            return {}  # a skipped test or a script would open it, or `load` reads it
        borrowed = {test for block in blocks for test in block.borrowed_from}
        # A renamed test that was skipped would have borrowed.
        owns_nothing = [test for test in self._skipped if test.id not in document.tests]
        may_be_borrowed = any(self._names(Path(test.file), path, _function_of(test.id)) for test in owns_nothing)
        result: dict[str, Recording | None] = {}
        for test, recording in document.recordings.items():
            own = [block for block in blocks if block.test == _first_variant(test)]
            maker = str(RecordingId.parse(test).owner)
            if (root := self._maker_of(path, maker, recording)) is None:
                continue
            collected = self._by_file.get(root / RecordingId.parse(test).file, {}).get(maker)
            if test in borrowed or (collected and collected.status is not Status.PASSED):
                continue
            if test == IMPORTED_TEST:
                if not self._may_import_from(path):
                    result[test] = None
            elif own and len(document.variants(_first_variant(test))) > 1:
                if {block.variant for block in own} == {test}:  # it takes the test's own id, and the others go
                    result |= dict.fromkeys(document.variants(own[0].test)) | {own[0].test: recording}
            elif own and collected and (trimmed := _without_unused_calls(recording, own)) is not recording:
                result[test] = trimmed if trimmed.exchanges or trimmed.remembered else None
            elif not own and not may_be_borrowed and (collected or self._is_gone(maker, root)):
                result[test] = None
        # Variants are numbered without gaps, so a test whose variants are not all judged keeps them all.
        for test in [test for test in result if not result.keys() >= set(document.variants(_first_variant(test)))]:
            del result[test]
        return result

    def _may_import_from(self, cassette: Path) -> bool:
        """An imported recording has no owner, so any code that did not run may be what replays it."""
        return bool(self._skipped) or any(
            _TEST_MODULE.fullmatch(file.name) or self._names(file, cassette) for file in self._uncollected
        )

    def _names(self, source: Path, cassette: Path, only_test: str = "") -> bool:
        return not self._named(source, only_test).isdisjoint((cassette.name, cassette.stem))

    def _cassettes_named_in(self, source: Path, only_test: str) -> set[str]:
        text = _without_other_tests(self._source(source), only_test) if only_test else self._source(source)
        names = re.findall(r"""["'/]([^"'/\n]+\.(?:ya?ml|json))["']""", text)
        return {*names, *re.findall(r"""llm_cassette\(\s*(?:name=)?["'](?:[^"'\n]*/)?([^"'/\n]+)["']""", text)}

    def _is_gone(self, test: str, root: Path) -> bool:
        """For an owner that the run did not collect: a script, a fixture, or a test that may no longer exist."""
        file, name = RecordingId.parse(test)[:2]
        if not file or not name or file.startswith("<"):
            return False
        source, neighbours = self._source(root / file), self._by_file.get(root / file)
        function = _function_of(test)
        if function.startswith("fixture "):
            function = function.removeprefix("fixture ")
            return function not in self._idle_fixtures and not _mentions(source, function)
        if not neighbours:  # skipped whole, outside `testpaths`, or no test file at all
            return not (root / file).exists()
        if namesakes := [other for other in neighbours.values() if _function_of(other.id) == function]:
            # A case or a class is gone, unless the cases come from something that this machine lacks.
            return any(other.status is Status.PASSED for other in namesakes) and not _in_idle_class(
                name, source, neighbours
            )
        is_defined = re.search(rf"\bdef {re.escape(function)}\b", source) or (
            function == "main" and "__main__" in source
        )
        return not is_defined


def _first_variant(test: str) -> str:
    return str(RecordingId.parse(test).first_variant)


def _function_of(test: str) -> str:
    return RecordingId.parse(test).function


def _mentions(source: str, name: str) -> bool:
    return re.search(rf"\b{re.escape(name)}\b", source) is not None


def _in_idle_class(name: str, source: str, neighbours: dict[str, Outcome]) -> bool:
    """Whether the test's class is still in the file, but under a condition that did not hold."""
    owner = name.partition("[")[0].rpartition("::")[0].rpartition("::")[2]
    is_defined = bool(owner and re.search(rf"\bclass {re.escape(owner)}\b", source))
    return is_defined and not any(f"::{owner}::" in other for other in neighbours)


def _without_other_tests(source: str, function: str) -> str:
    lines = source.split("\n")
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source)):
            if (
                isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
                and node.name.startswith("test")
                and node.name != function
            ):
                start, end = min(part.lineno for part in (node, *node.decorator_list)) - 1, node.end_lineno or 0
                lines[start:end] = [""] * (end - start)
    return "\n".join(lines)


def _source(file: Path) -> str:
    return file.read_text(encoding="utf-8-sig", errors="replace") if file.is_file() else ""


def _without_unused_calls(recording: Recording, blocks: list[Opened]) -> Recording:
    used: Counter[str] = Counter()
    for block in blocks:
        if block.keys is None:
            return recording
        used |= Counter(block.keys)
    stored = Counter(exchange.key for exchange in recording.exchanges)
    # Of several samples it is not known which were replayed, and without a key nothing is.
    unused = {key for key in stored if key and not used[key]}
    kept = [one for one in recording.exchanges if one.key not in unused or is_token_exchange(one.request)]
    return recording if len(kept) == len(recording.exchanges) else replace(recording, exchanges=kept)


def command(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="PYTEST_ARGS", help="Such as -n auto. None may leave tests out.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Delete what is listed.")] = False,
) -> None:
    """List the recordings, files and payloads that no test uses.

    It replays the whole suite offline to find out, and judges only if that run is complete and green.
    """
    root = project_root(Path.cwd())
    run = run_pytest(Job(), ["-q", "--llm-mode=replay", "--llm-offline", *(arguments or [])], folder=root)
    refuse_if_partial(run)
    plan = plan_for(root, run)
    lines = []
    for cut in plan.cuts:
        name = finding.shown(cut.document.path)
        if cut.is_whole_file:
            lines.append(f"file       {name}")
            continue
        for test, left in cut.tests.items():
            if len(variants := cut.document.variants(_first_variant(test))) > 1 and any(map(cut.tests.get, variants)):
                lines += [f"variant    {name}: the recording of {test} that does not fit it"] if left else []
                continue
            calls = len(cut.document.recordings[test].exchanges)
            part = (
                f"calls      {name}: {calls - len(left.exchanges)} of the {calls} of" if left else f"recording  {name}:"
            )
            lines.append(f"{part} {test}")
    lines += [f"payload    {finding.shown(path)}" for path in plan.payloads]
    for line in ["", *lines]:
        say(line)
    if not lines:
        say("Nothing to prune.")
    elif yes:
        carry_out(plan)
        say(f"Deleted {count(len(lines), 'unused item')}.")
    else:
        say(f"Found {count(len(lines), 'unused item')}. To delete, run again with --yes.")
