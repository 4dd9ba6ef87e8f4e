"""Which files `migrate` moves, given what its runs tell it. The runs are made up, to keep each case cheap."""

from pathlib import Path

import pytest

from llmcassette.base.errors import CassetteError
from llmcassette.base.exchange import Recording
from llmcassette.commands.carry import staging
from llmcassette.commands.carry.staging import digest_of
from llmcassette.commands.migrate import migrating
from llmcassette.commands.migrate.phases import Findings, Use
from llmcassette.files.storage import read_document
from llmcassette.matching.canonical import with_key
from llmcassette.pytest_plugin.driver import Filter, Outcome, PytestRun, Status, Uncollected
from tests.support.building import call

OLD = b"interactions: []\nversion: 1\n"
A, B = "test_app.py::test_a", "test_app.py::test_b"
MASK = {"mask": "uuid", "path": "body.messages[0].content", "after": ""}


class Suite:
    """Two marked tests. They pass in every phase but those in `failing`."""

    def __init__(self, root):
        self.root = root
        self.uses, self.failing, self.notes = [], {}, []
        self.found = {"pair": {}, "prove": {}}
        self.exit_codes = {}
        self.runs = {}  # the tests of each phase, or None for all

    def use(self, test, name, *, has_own_name=True, may_store=True):
        path = self.root / "cassettes/test_app" / f"{name}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(OLD)
        one, headers = with_key(call()), [{"x-left": "7"}]
        use = Use(test, path, len(OLD), digest_of(OLD), has_own_name, [(0, one)], [one], headers, [], set(), may_store)
        self.uses.append(use)
        return path

    def run_pytest(self, job, arguments, **options):
        phase = job.phase.name
        self.runs[phase] = job.only
        findings = Findings(self.root, "pytest-recording", list(self.uses) if phase == "pair" else [])
        findings.named_files = {A: set(), B: set()}
        for field, found in self.found.get(phase, {}).items():
            getattr(findings, field).update(found)
        outcomes = [
            Outcome(test, test, str(self.root / "test_app.py"), [], self.status(test, phase), has_run=True)
            for test in job.only or (A, B)
        ]
        return PytestRun(self.exit_codes.get(phase, 0), [findings, *outcomes, *self.notes])

    def status(self, test, phase):
        return Status.FAILED if phase in self.failing.get(test, ()) else Status.PASSED

    def migrate(self, *arguments):
        return migrating.migrate(list(arguments), lambda doing: None, write=True)


@pytest.fixture
def made_up(tmp_path, monkeypatch):
    suite = Suite(tmp_path.resolve())
    monkeypatch.chdir(suite.root)
    monkeypatch.setattr(staging, "run_pytest", suite.run_pytest)
    return suite


def moved(path: Path, test: str) -> Recording | None:
    return None if path.read_bytes() == OLD else read_document(path).recording(test)


def test_a_file_stays_if_any_of_its_tests_fails_while_pairing(made_up):
    path = made_up.use(A, "shared"), made_up.use(B, "shared")
    made_up.failing[B] = ["pair"]
    migration = made_up.migrate()
    assert path[0].read_bytes() == OLD
    assert migration.left == {A: "it shares a file with a test that did not pass", B: "failed"}
    assert (migration.broken, list(migration.unmoved)) == ([B], [path[0]])


def test_a_file_stays_if_a_test_that_names_it_failed_before_it_opened_it(made_up):
    path = made_up.use(A, "shared")
    made_up.failing[B], made_up.found["pair"]["named_files"] = ["pair"], {B: {"shared"}}
    made_up.migrate()
    assert not moved(path, A)


def test_a_file_that_vcrpy_opens_too_or_that_a_hook_edits_stays(made_up):
    direct, hooked = made_up.use(A, "test_a"), made_up.use(B, "test_b", may_store=False)
    made_up.found["pair"]["direct_calls"] = {(Path("test_other.py"), 3): {direct}}
    left = made_up.migrate().left
    assert not moved(direct, A) and not moved(hooked, B)
    assert "use_cassette" in left[A] and "before_save_interaction" in left[B]


@pytest.mark.parametrize(
    ("source", "argument", "note", "moves"),
    [
        ("'shared'", "test_app.py", Filter("a path"), True),
        ("'shared'", A, Filter("a path"), False),  # the module's other tests were not collected
        ("computed()", "test_app.py", Filter("a path"), False),
        ("computed()", "-q", Uncollected("test_other.py", "ImportError"), False),
        ("computed()", "-q", None, True),
    ],
)
def test_a_named_file_moves_only_if_every_test_that_may_use_it_was_seen(made_up, source, argument, note, moves):
    Path("test_app.py").write_text(source)
    path, made_up.notes = made_up.use(A, "shared", has_own_name=False), [note]
    made_up.migrate(argument)
    assert bool(moved(path, A)) is moves


def test_a_shared_file_stays_if_one_of_its_tests_fails_both_proofs(made_up):
    path = made_up.use(A, "shared"), made_up.use(B, "shared")
    made_up.failing[B] = ["prove", "recheck"]
    migration = made_up.migrate()
    assert path[0].read_bytes() == OLD
    assert migration.left[A] == "it shares a file with a test that needs the old one"
    assert migration.left[B].startswith("it passes only with the old file")


def test_more_headers_are_kept_only_for_a_test_that_needs_them(made_up):
    needy, plain = made_up.use(A, "test_a"), made_up.use(B, "test_b")
    made_up.failing[A] = ["prove"]
    made_up.migrate()
    assert made_up.runs == {"before": None, "pair": None, "prove": None, "recheck": {A}}
    assert moved(needy, A).exchanges[0].response.headers["x-left"] == "7"
    assert "x-left" not in moved(plain, B).exchanges[0].response.headers


@pytest.mark.parametrize("passes", [True, False])
def test_a_mask_is_stored_only_once_the_test_has_passed_with_it(made_up, passes):
    path, made_up.found["prove"]["masks"] = made_up.use(A, "test_a"), {A: [MASK]}
    made_up.failing[A] = [] if passes else ["recheck"]
    made_up.migrate()
    if passes:
        assert moved(path, A).masks == [MASK]
        assert "x-left" not in moved(path, A).exchanges[0].response.headers
    else:
        assert not moved(path, A)


def test_only_a_test_that_passes_with_no_key_counts_as_broken(made_up):
    made_up.failing = {A: ["before", "pair"], B: ["before", "pair", "keyless"]}
    assert made_up.migrate().broken == [A]


def test_nothing_is_written_if_pytest_does_not_get_through_the_proof(made_up):
    path, made_up.exit_codes["prove"] = made_up.use(A, "test_a"), 3
    with pytest.raises(CassetteError, match=r"exit code 3\), so nothing was changed"):
        made_up.migrate()
    assert not moved(path, A) and not Path("pyproject.toml").exists()


def test_a_file_that_changed_meanwhile_stays_and_the_suite_still_runs(made_up):
    path = made_up.use(A, "test_a")
    path.write_bytes(OLD + b"# edited\n")
    with pytest.raises(CassetteError, match="changed meanwhile"):
        made_up.migrate()
    assert path.read_bytes() == OLD + b"# edited\n"
    assert "vcr = true" in Path("pyproject.toml").read_text()
