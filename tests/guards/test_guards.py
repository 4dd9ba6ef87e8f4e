"""The timestamp and alias guards, and `remember`."""

import base64
import time
import uuid
from datetime import UTC, date, datetime, timedelta, timezone
from email.utils import format_datetime
from zoneinfo import ZoneInfo

import freezegun
import pytest
import time_machine

from llmcassette import CassetteConfigError, CassetteMiss, TimestampLeak, UnpinnedModel, load
from llmcassette.base.options import DEFAULT_OPTIONS
from llmcassette.files.storage import pending_path, read_document
from llmcassette.guards.guards import Guards
from llmcassette.matching.canonical import Canonical
from tests.support import answers
from tests.support.apps import GPT, ask, ask_claude, user
from tests.support.server import Reply

FORMATS = [
    *(
        "%Y-%m-%d",
        "%Y/%m/%d %H:%M",
        "%Y.%m.%d",
        "%Y_%m_%d",
        "%d/%m/%Y",
        "%m/%d/%Y",
        "%d.%m.%Y",
        "%d-%m-%y",
        "%m/%d/%y",
        "%y-%m-%d",
    ),
    *(
        "%d %m %Y",
        "%B %d, %Y",
        "%A, %B %d, %Y at %I:%M %p",
        "%d %B %Y",
        "%d-%b-%Y",
        "%d%b%Y",
        "%b. %d %Y",
        "%Y %b %d",
        "%A, %B %d",
    ),
    *(
        "report_%Y%m%d.csv",
        "log%Y%m%d-%H%M%S.txt",
        "%Y%m%dT%H%M%SZ",
        "%Y%m%d%H%M%S",
        "%d%m%Y",
        "%Y年%m月%d日",
        "%I:%M %p on %d %b %Y",
    ),
]
SPELLINGS = {
    **{form: lambda now, form=form: now.strftime(form) for form in FORMATS},
    "iso": datetime.isoformat,
    "str": str,
    "repr": repr,
    "repr of date": lambda now: repr(now.date()),
    "struct_time": lambda now: str(now.timetuple()),
    "rfc 2822": format_datetime,
    "ctime": datetime.ctime,
    "unpadded": lambda now: f"{now.month}/{now.day}/{now.year}",
    "ordinal": lambda now: f"the {now.day}th of {now:%B}, {now.year}",
    "epoch": lambda now: str(int(now.timestamp())),
    "epoch float": lambda now: str(now.timestamp()),
    "epoch ms": lambda now: f"t={int(now.timestamp() * 1000)}",
}
MOMENTS = [
    datetime(2031, 3, 4, 5, 6, 7, 80900, UTC),
    datetime(2029, 12, 31, 23, 59, 58, 1, UTC),
    datetime(2030, 7, 14, 11, 0, 0, 0, UTC),
]
ZONES = [timezone(timedelta(hours=hours)) for hours in (0, -12, -7, 5.75, 14)]


def leak(value, now, supplied=()):
    return Guards(DEFAULT_OPTIONS, lambda: supplied).timestamp_leak(
        Canonical({}, {"field": value}), now.timestamp() + 0.5
    )


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_now_leaks_in_every_spelling_and_zone_and_other_times_do_not(spelling):
    for now in MOMENTS:
        for zone in ZONES:
            text = f"It is {SPELLINGS[spelling](now.astimezone(zone))}. Go."
            assert leak(text, now), text
            assert not leak(text, now + timedelta(days=3)), text
            assert not leak(text, now, supplied=[now]), text
            assert not leak(text, now, supplied=[now.isoformat()]), text
            assert not leak(text, now, supplied=[now.timestamp()]), text


@pytest.mark.parametrize(
    "value",
    [
        "Order 20310304999 costs 3.20310304",
        "version 31.3.4.1",
        "March 4 is a birthday",
        "In March 2031",
        "at 05:06",
        "2031-03-05T05:06:07Z",
        "sha " + "ab20310304cd" * 4,
        base64.b64encode(b"x" * 300).decode() + "20310304",
        20310305,
        1_000_000_000,
        True,
    ],
    ids=lambda value: str(value)[:20],
)
def test_not_leaks(value):
    assert not leak(value, MOMENTS[0])


def test_numbers_keys_and_a_bare_time_leak():
    now = MOMENTS[0]
    for value in (now.timestamp(), int(now.timestamp() * 1000), 20310304, {"2031-03-04": 1}, "at 05:06:07"):
        assert leak(value, now), value


def test_a_fresh_reading_is_not_excused_by_a_remembered_one():
    now = MOMENTS[0]
    assert leak(now.isoformat(), now, supplied=[now.date()])
    assert leak(now.isoformat(), now, supplied=[now - timedelta(milliseconds=5)])


def test_a_leak_fails_before_sending_and_shows_the_fixes(server, gpt, record, path):
    now = datetime.now().isoformat()
    with pytest.raises(TimestampLeak) as raised, record():
        ask(gpt, f"It is {now}.")
    for part in (
        f'messages[0].content: "{now}"',
        "time_machine.travel",
        "remember(",
        'mask=["timestamp"]',
        f'allow_timestamps=["{now}"]',
    ):
        assert part in str(raised.value)
    assert not server.requests
    assert not path.parent.exists()


def test_a_leak_in_a_tools_url(http, record):
    with pytest.raises(TimestampLeak, match=r"query\.since"), record():
        http.get("/news", params={"since": int(time.time())})


@pytest.mark.parametrize("freeze", [freezegun.freeze_time, lambda when: time_machine.travel(when, tick=False)])
def test_a_clock_frozen_elsewhere_is_no_leak_but_one_frozen_at_now_is(freeze, gpt, record, replay):
    real_now = datetime.now(UTC)
    for block in (record, replay):
        with freeze(datetime(2020, 5, 6, 7, 8, tzinfo=UTC)), block() as cassette:
            ask(gpt, time.ctime(time.time()))
    assert cassette.calls[0].elapsed > 0
    with pytest.raises(TimestampLeak), freeze(real_now), record():
        ask(gpt, str(time.time()))
    with pytest.raises(TimestampLeak), freeze(datetime(2020, 5, 6, tzinfo=UTC)), record():
        ask(gpt, real_now.isoformat())


def test_a_date_from_a_responses_content_is_no_leak_but_its_created_field_is(server, gpt, http, record):
    server.say(f"Today is {date.today():%B %d, %Y}.")
    with record():
        ask(gpt, ask(gpt))
    server.script(Reply({"created": datetime.now().isoformat()}))
    with record():
        ask(gpt, f"{datetime.fromisoformat(http.get('/ticket').json()['created']):%d %b %Y %H:%M}")
    with pytest.raises(TimestampLeak), record():
        ask(gpt, str(gpt.chat.completions.create(model=GPT, messages=user("Hi")).created))


def test_a_models_name_is_no_leak(gpt, record, path):
    with record():
        ask(gpt, model=f"local-{date.today()}")
    assert path.exists()


def test_a_masked_time_records_and_replays_a_day_later(gpt, record, replay):
    with record(mask=["timestamp"]):
        ask(gpt, f"Now: {datetime.now()}")
    with replay(mask=["timestamp"]):
        assert ask(gpt, f"Now: {datetime.now() + timedelta(days=1, seconds=5)}") == "Answer 1."


def test_what_was_allowed_is_stored_and_a_hit_is_never_judged(gpt, record, replay, path):
    today = date.today().isoformat()
    with record(allow_timestamps=[today], allow_aliases=["gpt-4*"]):
        ask(gpt, f"Due {today}", model="gpt-4o")
    (recording,) = read_document(path).recordings.values()
    assert (recording.allowed_timestamps, recording.allowed_aliases) == ([today], ["gpt-4o"])
    for mode in ("replay", "missing"):
        with replay(mode=mode):
            assert ask(gpt, f"Due {today}", model="gpt-4o") == "Answer 1."
    assert next(iter(read_document(path).recordings.values())).allowed_aliases == ["gpt-4o"]


def test_allowing_a_date_does_not_allow_the_time_of_day(gpt, record):
    with pytest.raises(TimestampLeak), record(allow_timestamps=[date.today().isoformat()]):
        ask(gpt, datetime.now().isoformat())


def test_an_alias_fails_before_sending_even_if_the_application_swallows_it(server, gpt, claude, record):
    with pytest.raises(UnpinnedModel, match=r'model="gpt-4o-2024-08-06"(?s:.*)allow_aliases=\["gpt-4o"\]'), record():
        with pytest.raises(Exception, match="alias"):
            ask(gpt, model="gpt-4o")
    with pytest.raises(UnpinnedModel, match=r"fallbacks\[0\]\.model"), record():
        ask_claude(claude, extra_body={"fallbacks": [{"model": "claude-haiku-4-5"}]})
    assert not server.requests


def test_a_response_can_reveal_an_alias(server, gpt, record, path):
    server.respond = lambda seen: Reply(answers.chat({"model": "new-model-2031-01-02"}, "Hi")[0])
    with pytest.raises(UnpinnedModel, match='model="new-model-2031-01-02"'), record():
        ask(gpt, model="new-model")
    assert not path.exists()
    assert not pending_path(path).exists()
    with record(allow_aliases=True):
        ask(gpt, model="new-model")
    assert [(call.model, call.served_model) for call in load(path).calls] == [("new-model", "new-model-2031-01-02")]


def test_live_mode_has_no_guards_and_writes_nothing(gpt, replay, path):
    with replay(mode="live") as cassette:
        ask(gpt, str(datetime.now()), model="gpt-4o")
    assert [call.text for call in cassette.calls] == ["Answer 1."]
    assert not path.parent.exists()


def test_remember_gives_back_the_same_values(gpt, record, replay):
    makers = {
        "day": date.today,
        "naive": datetime.now,
        "zoned": lambda: datetime.now(ZoneInfo("Asia/Kathmandu")),
        "utc": lambda: datetime.now(UTC),
        "local": lambda: datetime.now().astimezone(),
        "id": uuid.uuid4,
        "nested": lambda: {"ids": [uuid.uuid4()], "$date": "no", "at": time.time(), "none": None},
    }
    seen = []
    for block in (record, replay, lambda: replay(mode="missing")):
        with block() as cassette:
            seen.append(repr({name: cassette.remember(name, make) for name, make in makers.items()}))
            assert ask(gpt, seen[-1]) == "Answer 1."
    assert len(set(seen)) == 1


def test_remember_calls_the_function_in_live_mode_and_where_nothing_is_stored(record, replay, path):
    with record() as cassette:
        assert [cassette.remember("n", lambda: 1), cassette.remember("n", lambda: 2)] == [1, 1]
    with replay() as cassette:
        assert [cassette.remember("n", lambda: 3), cassette.remember("other", lambda: 4)] == [1, 4]
    with replay(mode="live") as cassette:
        assert cassette.remember("n", lambda: 5) == 5
        with pytest.raises(CassetteConfigError, match="cannot store this set"):
            cassette.remember("bad", set)
    assert load(path).remember("n", int) == 1


def test_the_guards_explain_a_miss(gpt, record, replay):
    with record():
        ask(gpt, "Now: 2020-01-01")
    with pytest.raises(CassetteMiss, match=r"holds the current time(?s:.*)is an alias"), replay():
        ask(gpt, f"Now: {date.today()}", model="gpt-4o")


@pytest.mark.parametrize(
    "form",
    [
        "%y%m%d_%H%M%S",
        "%Y%m%d%H",
        "%d / %m / %Y",
        r"%m\/%d\/%Y",
        "%m%%2F%d%%2F%Y",
        "%d\xa0%B\xa0%Y",
        "Today is %B %d.",
        "Date: %d %b",
        "The time is %H:%M.",
        "It's %I:%M %p",
    ],
)
def test_more_spellings(form):
    now = MOMENTS[0]
    assert leak(now.strftime(form), now)
    assert not leak(now.strftime(form), now + timedelta(days=3, hours=1))


def test_an_epoch_inside_a_name():
    now = MOMENTS[0]
    assert leak(f"file.{now.timestamp():.0f}.log", now) and leak(f"ts{now.timestamp():.0f}", now)


@time_machine.travel(datetime(2020, 5, 6, tzinfo=ZoneInfo("UTC")))  # for the zone: far enough east, tomorrow is today
def test_what_is_worked_out_from_a_remembered_value_and_an_old_log_are_no_leaks():
    now = datetime(2031, 3, 4, 13, 20, 30, 123456, UTC)
    assert not leak(f"By {now.date() + timedelta(days=1)}", now, supplied=[now.date()])
    assert not leak(f"Since {now - timedelta(seconds=10)}", now, supplied=[now])
    assert not leak("\n".join(f"[13:20:{second:02}] ok" for second in range(0, 60, 5)), now)
