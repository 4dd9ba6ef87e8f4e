"""`llmcassette trend`."""

import json
from random import Random

import pytest

from tests.support.junit import case, write_run
from tests.support.simulations import steady, trend_flags


@pytest.fixture
def trend(cli, tmp_path):
    """Each argument is the cases of one night. The files' names are in the opposite order to their times."""

    def run(*nights, code):
        for night, cases in enumerate(nights):
            write_run(tmp_path / "junit" / f"{999 - night}.xml", night, cases)
        return json.loads(cli("trend", tmp_path / "junit", "--format=json", code=code))

    return run


def flagged(report):
    return [(one["test"].partition("::")[2], one["kind"]) for one in report["flagged"]]


def test_three_green_nights_can_be_a_fall(trend):
    nights = [[case("test_rate", (passed, 40)), *(case(f"test_{at}") for at in range(99))] for passed in (40, 38, 34)]
    assert flagged(trend(*nights, code=1)) == [("test_rate", "drop")]


def test_the_same_fall_among_many_rates_could_be_chance(trend):
    others = [case(f"test_{at}", (38, 40)) for at in range(20)]
    assert not flagged(trend(*([case("test_rate", (passed, 40)), *others] for passed in (40, 38, 34)), code=0))


def test_a_slow_slide_and_the_model_that_came_with_it(trend):
    nights = [[case("test_a", (38 - max(0, night - 10) // 3, 40), served="ab"[night > 12])] for night in range(30)]
    report = trend(*nights, code=1)
    assert flagged(report) == [("test_a", "slide")]
    assert report["flagged"][0]["model_change"] == {"run": 13, "old": "a", "new": "b"}
    assert report["series"][0]["points"][0]["cost"] == 0.02


def test_scores_and_plain_tests(trend):
    random = Random(3)
    nights = [
        [
            case("test_scores", [random.gauss(0.6 if night == 19 else 0.8, 0.1) for _ in range(20)]),
            case("test_b", night < 16),
        ]
        for night in range(20)
    ]
    assert flagged(trend(*nights, code=1)) == [("test_scores", "drop"), ("test_b", "slide")]


@pytest.mark.parametrize("passes", [[38, 38, 38, 0, 38], [20, 20, 40], [38] * 9 + [0, 0, 38, 38, 38], [10]])
def test_a_dip_that_is_over_and_a_rise_are_not_flagged(passes, trend):
    assert not flagged(trend(*([case("test_a", (passed, 40))] for passed in passes), code=0))


def test_a_score_that_never_moves_is_not_flagged(trend):
    assert not flagged(trend(*[[case("test_a", [0.1] * 7), case("test_b", [0.7])]] * 40, code=0))


def test_shards_xdist_groups_and_tests_that_come_and_go(trend, tmp_path):
    for night, passed in enumerate((39, 40, 20)):
        shard = [case(f"test_a[x@y]{'@group' * night}", (passed, 40)), case("test_skipped", None)]
        write_run(tmp_path / f"junit/{night}/shard.xml", night, shard, minutes=-9)
    gone = [[case("test_gone", (passed, 40)), case("test_skipped", None)] for passed in (40, 0)]
    report = trend(*gone, [case("test_new", False), case("test_replayed", (1, 9), mode="replay")], code=1)
    assert (len(report["runs"]), flagged(report)) == (3, [("test_a[x@y]", "drop")])
    assert [one["measure"] for one in report["series"] if "replayed" in one["test"]] == ["outcome"]


def test_other_tools_files_and_damaged_ones(trend, tmp_path):
    good = write_run(tmp_path / "junit/good.xml", 1, [case("test_a", (9, 10))]).read_bytes()
    files = {
        "jest.xml": b'\xef\xbb\xbf<testsuites timestamp="2026-01-05T03:00:00">\r\n<testsuite name="ui"><testsuite '
        b'name="cart"><testcase name="adds"><error/></testcase></testsuite></testsuite></testsuites>',
        "maven.XML": '<testsuite xmlns="urn:x" timestamp="2026-01-06T03:00:00Z"><testcase classname="A" name="b"/>'
        "</testsuite>".encode("utf-16"),
        "undated.xml": b'<testsuite><testcase classname="C" name="d"/></testsuite>',
        "cut.xml": good[:200],
        "empty.xml": b"",
        "coverage.xml": b"<coverage/>",
        "impossible.xml": good.replace(b'value="9"', b'value="11"'),
        "twice.xml": good,
    }
    for name, content in files.items():
        (tmp_path / "junit" / name).write_bytes(content)
    report = trend(code=0)
    assert {one["test"] for one in report["series"]} == {"tests.test_app::test_a", "cart::adds", "A::b", "C::d"}
    passed_over = [one["file"] for one in report["notes"] if one["note"].startswith("passed over")]
    assert passed_over == [str(tmp_path / "junit" / name) for name in sorted(list(files)[3:])]


def test_a_file_from_the_future_does_not_hide_a_fall(trend, tmp_path):
    future = write_run(tmp_path / "junit/future.xml", 365 * 900, [case("test_a", (40, 40))])
    report = trend(*([case("test_a", (passed, 40))] for passed in (40, 40, 20)), code=1)
    assert flagged(report) == [("test_a", "drop")]
    assert [(one["file"], "in the future" in one["note"]) for one in report["notes"]] == [(str(future), True)]


@pytest.mark.parametrize(
    ("classname", "expected"),
    [
        ("test", {"cart::works", "cart::inner::works", "cart::to a@x", "cart::to a@y", "top", "top (2)"}),
        ("ui", {"cart::ui::works", "cart::inner::ui::works", "ui::to a@x", "ui::to a@y", "ui::top"}),
    ],
    ids=["node", "another tool"],
)
def test_tests_with_like_names_stay_apart(classname, expected, cli, tmp_path):
    works, x, y, top = (
        f'<testcase name="{name}" classname="{classname}"/>' for name in ("works", "to a@x", "to a@y", "top")
    )
    cart = f'<testsuite name="cart">{works}<testsuite name="inner">{works}</testsuite>{x}{y}</testsuite>'
    (tmp_path / "a.xml").write_text(f"<testsuites>{cart}{top}{top}</testsuites>")
    assert {one["test"] for one in json.loads(cli("trend", tmp_path, "--format=json"))["series"]} == expected


def test_nothing_to_read(cli, tmp_path):
    (tmp_path / "a.xml").write_text("<")
    assert "a.xml: passed over: it is not well-formed" in cli("trend", tmp_path, code=2)
    assert "does not exist" in cli("trend", tmp_path / "b", code=2)


def test_what_pytest_really_writes(project, cli):
    project.makepyfile(
        test_app="from llmcassette.evals import *\ndef test_a(): sample_scores([1, 2, 3, 4].pop, 4, name='x.y')"
    )
    project.run_tests("--junitxml=a.xml")
    (series,) = json.loads(cli("trend", "a.xml", "--format=json"))["series"]
    assert (series["measure"], series["points"][0]["low"]) == ("scores.x.y", pytest.approx(0.44574, abs=1e-5))


@pytest.mark.parametrize("kind", ["rate", "plain", "scores"])
def test_200_unchanged_tests_are_flagged_on_at_most_1_night_in_20(kind):
    random = Random(kind)
    tests = [steady(random, kind, 21) for _ in range(200)]
    assert sum(bool(trend_flags(tests, nights)) for nights in range(2, 22)) <= 1
