"""A test that was moved, renamed or given other ids takes its recording along."""

from llmcassette.commands.carry import rounds
from llmcassette.files.storage import overwrite, read_document
from tests.carry.conftest import reason_for

BEFORE = """
    def test_renamed():
        ask(ask("One"))

    def test_moved():
        ask("Hello")

    def test_moved_too():
        ask("Hello")

    @pytest.mark.parametrize("city", ["Oslo", "Rome", "Lima"])
    def test_ids(city):
        ask("The same start")
        ask(city)

    def test_remembers():
        ask(f"Ticket {current_cassette().remember('id', uuid.uuid4)}")

    def test_payload():
        app.client.post("/upload", content=bytes(range(256)) * 400)

    def test_stays():
        ask("Mine")

    def test_twin():
        ask("Twins")

    def test_other_twin():
        ask("Twins")

    def test_edited():
        ask("Before")
"""
AFTER = """
    class TestNew:
        def test_it(self):
            ask(ask("One"))

    @pytest.mark.parametrize("city", ["Oslo", "Rome", "Lima"], ids=["a", "b", "c"])
    def test_ids(city):
        ask("The same start")
        ask(city)

    def test_recalls():
        ask(f"Ticket {current_cassette().remember('id', uuid.uuid4)}")

    def test_stays():
        ask("Mine")

    def test_copy():
        ask("Mine")

    def test_one_twin():
        ask("Twins")

    def test_edited_and_renamed():
        ask("After")
"""
MOVED = """
    def test_moved():
        ask("Hello")

    def test_moved_too():
        ask("Hello")

    def test_payload():
        app.client.post("/upload", content=bytes(range(256)) * 400)
"""


def answers(project):
    documents = map(read_document, project.path.glob("cassettes/*/*.yaml"))
    recordings = {test: one for document in documents for test, one in document.recordings.items()}
    assert not any(call.stale for one in recordings.values() for call in one.exchanges)
    return {test: [call.response for call in one.exchanges] for test, one in recordings.items()}


def test_each_takes_the_one_orphan_that_fits(bumped, project, cli):
    bumped(BEFORE)
    bumped.write(AFTER)
    bumped.write(MOVED, "test_new")
    old = answers(project)
    report = cli("carry", code=1)
    moves = {
        "test_renamed": "test_app.py::TestNew::test_it",
        "test_ids[Oslo]": "test_app.py::test_ids[a]",
        "test_ids[Rome]": "test_app.py::test_ids[b]",
        "test_ids[Lima]": "test_app.py::test_ids[c]",
        "test_remembers": "test_app.py::test_recalls",
        **{name: f"test_new.py::{name}" for name in ("test_moved", "test_moved_too", "test_payload")},
    }
    assert answers(project) == {moves.get(test.partition("::")[2], test): said for test, said in old.items()}
    assert "Carried 8 of 11" in report and "test_app.py::test_moved -> test_new.py::test_moved\n" in report
    assert "test_twin.yaml" in report and "test_other_twin.yaml" in report
    assert [path.parent.name for path in project.path.glob("cassettes/*/blobs")] == ["test_new"]
    project.run_tests("--llm-offline").assert_outcomes(passed=9, failed=3)


RIVALS = """
    def test_moved(): ask("Twins")
    def test_deleted(): ask("Twins")

    def test_short(): ask("One")
    def test_long(): ask("One"), ask("Two")

    def test_brief(): ask("A")
    def test_full(): ask("A"), ask("B")

    def test_small(): ask("X")
    def test_medium(): ask("X"), ask("Y")
    def test_large(): ask("X"), ask("Y"), ask("Z")
"""
HEIRS = """
    def test_moved(): ask("Twins")

    def test_short_or_shortened(): ask("One")

    def test_new_brief(): ask("A")
    def test_new_full(): ask("A"), ask("B")

    def test_new_small(): ask("X")
    def test_new_medium(): ask("X"), ask("Y")
"""


def test_of_several_that_fit_one_moves_only_if_other_tests_take_the_rest(bumped, project, cli):
    bumped(RIVALS)
    old = answers(project)
    (project.path / "test_app.py").unlink()
    bumped.write(HEIRS, "test_new")
    report = cli("carry", code=1)
    moves = {f"test_app.py::test_{name}": f"test_new.py::test_new_{name}" for name in ("brief", "full")}
    assert answers(project) == {moves.get(test, test): said for test, said in old.items()}
    assert "Carried 2 of 6" in report
    for test, orphans in {
        "test_moved": ["moved", "deleted"],
        "test_short_or_shortened": ["short", "long"],
        "test_new_small": ["small", "medium", "large"],
        "test_new_medium": ["medium", "large"],
    }.items():
        assert all(f"test_{name}.yaml" in reason_for(test, report) for name in orphans)


SHIFTED = """
    def cases(before, after):
        return pytest.mark.parametrize("case", [[city] for city in (after if IS_NEW else before).split()])

    @cases("Oslo Rome Lima", "Rome Lima")
    def test_removed(case):
        ask(f"Removed: {case}")

    @cases("Oslo Rome", "Bonn Oslo Rome")
    def test_inserted(case):
        ask(f"Inserted: {case}")

    @cases("Oslo Rome", "Rome Oslo")
    def test_swapped(case):
        ask(f"Swapped: {case}")
"""


def test_cases_whose_numbers_shifted_keep_their_own_answers(bumped, project, cli, monkeypatch):
    bumped(SHIFTED)
    old = answers(project)
    needed = [said for test, said in old.items() if "removed[case0]" not in test]

    def overwrite_and_check(seen, document):
        """A kill could come after any write."""
        overwrite(seen, document)
        assert all(said in answers(project).values() for said in needed)

    monkeypatch.setattr(rounds, "overwrite", overwrite_and_check)
    report = cli("carry", code=1)
    assert "Carried 6 of 7" in report
    assert "is that of test_app.py::test_inserted[case1]" in reason_for(r"test_inserted\[case0\]", report)
    origins = {"removed": "12", "inserted": "001", "swapped": "10"}
    assert answers(project) == {
        f"test_app.py::test_{name}[case{number}]": old[f"test_app.py::test_{name}[case{origin}]"]
        for name in origins
        for number, origin in enumerate(origins[name])
    }


def test_a_module_moves_with_its_fixture_and_its_blocks(bumped, project, cli):
    source = """
        pytestmark = []

        @pytest.fixture(scope="module")
        def greeting():
            with llm_cassette():
                return ask("Greet")

        def test_it(greeting):
            for text in (greeting, "Bye"):
                with llm_cassette():
                    ask(text)
    """
    bumped(source)
    old = answers(project)
    (project.path / "test_app.py").rename(project.path / "test_new.py")
    cli("carry")
    assert answers(project) == {test.replace("test_app", "test_new"): said for test, said in old.items()}
    assert len(old) == 3 and not (project.path / "cassettes/test_app").exists()


def test_a_test_that_the_run_left_out_is_no_orphan(bumped, project, cli):
    source = """
        @pytest.mark.parametrize("case", "ab" if IS_NEW else "a")
        def test_it(case):
            ask("Hello")
    """
    bumped(source)
    before = bumped.files()
    for selection in (["test_app.py::test_it[b]"], ["-k", "b"]):
        assert "no orphaned one fits" in cli("carry", *selection, code=1)
    assert bumped.files() == before


def test_a_renamed_test_that_borrowed_the_only_recording_of_its_file_is_carried(bumped, project, cli):
    source = """
        @llm_cassette("named.yaml")
        def test_old():
            ask(f"Hello {IS_NEW}")
    """
    bumped(source)
    bumped.write(source.replace("test_old", "test_new"))
    cli("carry")
    recordings = read_document(project.path / "cassettes/named.yaml").recordings
    assert {test: one.exchanges[0].stale for test, one in recordings.items()} == {"test_app.py::test_new": True}
