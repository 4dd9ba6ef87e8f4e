from xml.etree import ElementTree

import pytest

HEAD = """
import pytest
from app import ask
from llmcassette import current_cassette, llm_cassette
from llmcassette.evals import pass_rate, sample_scores
"""
TIERS = f"""{HEAD}
@pytest.mark.llm_eval(dataset="regression")
def test_frozen():
    answers = iter([True, True, False, True])
    pass_rate(lambda: ask() and next(answers), 4, concurrency=2).assert_at_least(0.5)
    assert len(current_cassette().calls) == 4

@pytest.mark.llm_eval(dataset="fresh")
@llm_cassette("fresh.yaml", mode="record")
def test_fresh():
    sample_scores(lambda: ask() and 2, 3, name="tone").assert_at_least(floor=3)

def test_plain():
    pass
"""
XDIST = ("-p", "xdist.plugin", "-n", "2")


def properties(file):
    cases = ElementTree.parse(file).iter("testcase")
    return {case.get("name"): {one.get("name"): one.get("value") for one in case.iter("property")} for case in cases}


def test_evals_are_left_out_by_default_even_when_recording(project, server):
    project.makepyfile(TIERS)
    result = project.run_tests("--llm-mode=record", "--strict-markers")
    result.assert_outcomes(passed=1, deselected=2)
    result.stdout.fnmatch_lines(["llmcassette: 2 eval tests left out; --llm-tier eval *"])
    assert server.requests == []


@pytest.mark.parametrize("flags", [(), XDIST], ids=["serial", "xdist"])
def test_the_eval_tier_runs_live_and_reports_datasets_apart(project, server, flags):
    project.makepyfile(test_it=TIERS)
    result = project.run_tests("--llm-tier=eval", "--junitxml=out.xml", *flags)
    result.assert_outcomes(passed=1, failed=1)
    result.stdout.fnmatch_lines(
        [
            "dataset fresh: 1 failed; 3 calls, 45 tokens, $0.000225, served by gpt-4o-2024-08-06",
            "  test_it.py::test_fresh failed",
            "    scores.tone: mean 2 of 3 (95% interval 2 to 2), minimum 2, *",
            "dataset regression: 1 passed; 4 calls, 60 tokens, $0.0003, served by gpt-4o-2024-08-06",
            "  test_it.py::test_frozen passed",
            "    rate: 3 of 4 = 0.75 (95% interval 0.19 to 0.99)",
            "      1 x returned False",
        ],
        consecutive=True,
    )
    found = properties(project.path / "out.xml")
    assert found["test_frozen"] == {
        "llm.dataset": "regression",
        "llm.rate.passed": "3",
        "llm.rate.n": "4",
        "llm.rate.estimate": "0.75",
        "llm.rate.low": "0.19412",
        "llm.rate.high": "0.993691",
        "llm.rate.confidence": "0.95",
        "llm.rate.failures": "1 x returned False",
        "llm.rate.mode": "live",
        "llm.calls": "4",
        "llm.input_tokens": "40",
        "llm.output_tokens": "20",
        "llm.cost_usd": "0.000300",
        "llm.unpriced_calls": "0",
        "llm.served_models": "gpt-4o-2024-08-06",
    }
    assert found["test_fresh"]["llm.scores.tone.minimum"] == "2.0"
    assert len(server.requests) == 7
    assert not (project.path / "cassettes").exists()


def test_tiers_that_share_a_modules_cassette_each_keep_their_mode(project, server):
    project.makepyfile(
        f"""{HEAD}
@pytest.fixture(scope="module", autouse=True)
def shared():
    with llm_cassette("shared.yaml") as cassette:
        yield cassette

@pytest.mark.llm_eval
@pytest.mark.parametrize("case", [1, 2])
def test_live(shared, case):
    assert ask() != "Answer 1."
    assert len(shared.calls) == 1

def test_replayed():
    pass_rate(lambda: ask() == "Answer 1.", 1).assert_at_least(1)
""",
        conftest="""
        import pytest

        @pytest.hookimpl(wrapper=True)
        def pytest_collection_modifyitems(items):
            yield
            items.sort(key=lambda item: {"test_live[1]": 0, "test_replayed": 1}.get(item.name, 2))
        """,
    )
    project.run_tests("--llm-mode=record").assert_outcomes(passed=1)
    recorded = (project.path / "cassettes/shared.yaml").read_bytes()
    result = project.run_tests("--llm-tier=all")
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["dataset default: 2 passed; 2 calls, *", "outside the eval tier:", "*1.00), replayed"])
    assert len(server.requests) == 3
    assert (project.path / "cassettes/shared.yaml").read_bytes() == recorded


@pytest.mark.parametrize(("flags", "most"), [((), 4), (XDIST, 5)], ids=["serial", "xdist"])
def test_the_budget_holds_for_the_whole_run(project, server, flags, most):
    project.makepyfile(
        f"""{HEAD}
def swallowing():
    try:
        return ask()
    except Exception:
        return False

@pytest.mark.llm_eval
@pytest.mark.parametrize("case", range(4))
def test_rate(case):
    pass_rate(swallowing, 10)
"""
    )
    result = project.run_tests("--llm-tier=eval", "--llm-budget=0.0003", *flags)  # four calls
    result.assert_outcomes(failed=4)
    assert 4 <= len(server.requests) <= most  # the other worker may have one in flight
    result.stdout.fnmatch_lines(["*The budget of $0.0003 is spent*", "*of a budget of $0.0003; 4 calls refused"])
    result.stdout.no_fnmatch_line("*rate: *")


def test_a_wide_fixtures_calls_are_budgeted_and_an_unknown_price_is_reported(project, server):
    project.makepyfile(
        f"""{HEAD}
pytestmark = pytest.mark.llm_eval

@pytest.fixture(scope="session")
def index():
    return ask(model="home-made"), ask()

def test_first(index):
    pass

def test_second():
    ask()

@pytest.mark.llm_eval(data="fresh")
def test_typo():
    ask()
"""
    )
    result = project.run_tests("--llm-tier=eval", "--llm-budget=0.00001")
    result.assert_outcomes(passed=1, failed=1, errors=1)
    result.stdout.fnmatch_lines(
        [
            "*llm_eval takes one name*data='fresh'*",
            "*test_first passed; 2 calls, 30 tokens, at least $0.000075, with 1 call of unknown cost, *",
            "*spent at least *1 call of unknown cost; 1 call refused",
        ]
    )
    assert len(server.requests) == 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--llm-tier=all", "--llm-offline"], "*--llm-offline forbids*"), (["--llm-budget=nan"], "*expected US dollars*")],
)
def test_bad_flags(project, flags, message):
    result = project.run_tests(*flags)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines([message])


def test_quarantine_lasts_48_hours(project):
    project.makepyfile(
        test_it="""
        from datetime import UTC, date, datetime, timedelta, timezone
        import pytest

        def since(hours, zone=UTC):
            return pytest.mark.llm_quarantine(since=datetime.now(zone) - timedelta(hours=hours), reason="drift")

        @since(47.9, timezone(timedelta(hours=-11)))
        def test_excused(): assert False

        @pytest.mark.llm_quarantine(since=date.today().isoformat(), reason="drift")
        def test_recovered(): pass

        @since(48.1, timezone(timedelta(hours=11)))
        def test_expired(): assert False

        @since(-24)
        def test_future(): assert False

        @pytest.mark.llm_quarantine(since="last week", reason="drift")
        def test_no_date(): assert False

        @pytest.mark.llm_quarantine(since=date.today())
        def test_no_reason(): assert False
        """
    )
    result = project.run_tests("--strict-markers", "-o", "xfail_strict=true", "--junitxml=out.xml")
    result.assert_outcomes(xfailed=1, xpassed=1, failed=1, errors=3)
    result.stdout.fnmatch_lines(
        [
            "*cannot start in the future*",
            "*since is an ISO date*'last week'*",
            "*takes a start and a reason*",
            "test_it.py::test_excused failed; quarantined until * UTC: drift",
            "test_it.py::test_expired failed; quarantine ended * UTC and excuses nothing now: drift",
            "test_it.py::test_recovered passed; quarantined until *",
        ]
    )
    assert properties(project.path / "out.xml")["test_excused"]["llm.quarantine"].startswith("quarantined until")
