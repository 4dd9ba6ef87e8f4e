"""Dates in other languages and in URLs, and version numbers, as the mask and the guard see them."""

import re
from datetime import UTC, date, datetime, timedelta
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from llmcassette.base.options import parse_options
from llmcassette.guards.timestamps import Clock, find_now
from llmcassette.matching.canonical import Canonical
from llmcassette.matching.masks import Masker

NOW = datetime(2031, 3, 14, 15, 4, 5, tzinfo=UTC)  # a Friday
READINGS = [
    "Fri, 14 Mar 2031 15:04:05 +0000",
    "2031-03-14T15:04:05.12+00:00",
    "Fri Mar 14 15:04:05 2031",
    "Friday, March 14, 2031 at 3:04\u202fPM",
    "viernes, 14 de marzo de 2031 a las 3:04 p. m.",
    "viernes 14 de marzo",
    "vendredi 14 mars 2031 à 15h04",
    "Freitag, den 14. März 2031 um 15:04",
    "Fr., 14. Mrz. 2031",
    "März 14, 2031",
    "sexta-feira, 14 de março de 2031 às 15:04",
    "venerdì 14 marzo 2031 alle ore 15:04",
    "пятница, 14 марта 2031 г. в 15:04",
    "الجمعة، ١٤ مارس ٢٠٣١ في ٣:٠٤ م",
    "١٤\u200f/٣\u200f/٢٠٣١",
    "शुक्रवार, १४ मार्च २०३१ को 3:04 pm",
    "শুক্রবার, ১৪ই মার্চ, ২০৩১",
    "Jumat, 14 Maret 2031 pukul 15.04",
    "14 Mart 2031 Cuma 15:04",
    "vrijdag 14 maart 2031 om 15:04",
    "14-mrt-31",
    "piątek, 14 marca 2031 r. o godz. 15:04",
    "15:04 Thứ Sáu, ngày 14 tháng 3 năm 2031",
    "2031年3月14日星期五 下午3:04",
    "二〇三一年三月十四日",
    "２０３１／０３／１４（金）１５：０４",
    "3月14日(金)",
    "2031년 3월 14일 금요일 오후 3시 4분 5초",
    "令和13年3月14日 金曜日 15時04分",
    "令和十三年三月十四日",
    "R13.3.14",
]
ENCODINGS = [
    str,
    quote,
    quote_plus,
    lambda text: quote_plus(text, safe=":,"),
    lambda text: re.sub("%..", lambda escape: escape[0].lower(), quote(text)),
    lambda text: quote(quote_plus(text)),
]


def masked(text):
    return Masker(parse_options({"mask": ["timestamp"]}, "test")).apply(Canonical({}, text)).body


def leaks(text, now=NOW):
    return [leak.value for leak, _ in find_now(text, Clock(now.timestamp(), 0), set(), None)]


@pytest.mark.parametrize("reading", READINGS)
def test_the_whole_reading_is_seen_however_it_is_encoded(reading):
    for encode in ENCODINGS:
        before, after = "Open /trains?note=" + encode("é ") + "&after=", "&page=2 for me."
        text = before + encode(reading) + after
        assert masked(text) == f"{before}<timestamp>{after}"
        assert leaks(text) == [encode(reading)]
        assert not leaks(text, NOW + timedelta(days=3))


@pytest.mark.parametrize(
    "months",
    [
        "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
        "ene feb mar abr may jun jul ago sept oct nov dic",
        "JANVIER FEVRIER MARS AVRIL MAI JUIN JUILLET AOUT SEPTEMBRE OCTOBRE NOVEMBRE DECEMBRE",
        "января февраля марта апреля мая июня июля августа сентября октября ноября декабря",
        "OCAK ŞUBAT MART NİSAN MAYIS HAZİRAN TEMMUZ AĞUSTOS EYLÜL EKİM KASIM ARALIK",
        "जन॰ फ़र॰ मार्च अप्रैल मई जून जुल॰ अग॰ सित॰ अक्टू॰ नव॰ दिस॰",
    ],
)
def test_every_month(months):
    for number, name in enumerate(months.split(), 1):
        assert leaks(f"7 {name} 2031", NOW.replace(month=number, day=7)) == [f"7 {name} 2031"]


@pytest.mark.parametrize("text", ["Hoy es 14 de marzo.", "Heute ist der 14. März.", "今天是3月14日"])
def test_a_day_with_no_year_counts_after_a_word_for_today(text):
    assert leaks(text)
    assert "<timestamp>" in masked(text)


@pytest.mark.parametrize(
    "text", ["Nació el 14 de marzo.", "do 14 marca", "3月14日に会う", "Do 14 out 31", "14 boxes 2031", "Add 14+3+2031"]
)
def test_what_is_no_reading(text):
    assert masked(text) == text
    assert not leaks(text)


@pytest.mark.parametrize(
    "form",
    [
        "Does numpy {m}.{d}.{y} work?",
        "Does numpy {d}.{m}.{y} work?",
        "Get v{m}.{d}.{y}",
        "mylib==20{y}.{m}.{d}",
        "mylib >= {d}.{m}.{y}",
        '"mylib": "^{m}.{d}.{y}"',
        "Version: 20{y}.{m}.{d}",
        "Upgrade mylib from {m}.{d}.{y} to {d}.{m}.{y}",
        "20{y}.{m}.{d}rc1",
        "numpy {m}.{d}.{y}, 1.26.40",
        "?q=numpy+{m}.{d}.{y}",
    ],
)
@given(st.dates(date(2026, 1, 1), date(2040, 1, 1)))
def test_a_version_is_no_clock_on_any_day(form, day):
    text = form.format(d=day.day, m=day.month, y=day.year % 100)
    assert masked(text) == text
    assert not leaks(text, NOW.replace(day.year, day.month, day.day))


def test_a_version_of_an_unknown_package():
    assert masked("Try mylib 1.2.26 or yourlib 12.26.26") == "Try mylib 1.2.26 or yourlib 12.26.26"


@pytest.mark.parametrize(
    "form",
    [
        "numpy {0:%d.%m.%Y}",
        "Datum: {0.day}.{0.month}.{0:%y}",
        "Heute ist der {0.day}.{0.month}.{0:%y}.",
        "Today is {0:%m.%d.%y}",
        "Bericht {0:%d.%m.%y}",
        "Freitag {0.day}.{0.month}.{0:%y}",
        "Build {0.day}.{0.month}.{0:%y} 15:04",
        "{0:%Y-%m-%d}, {0:%b %d, %Y}, {0:%a %b %d}",
        "where date >= {0:%Y.%m.%d}",
        "where day like '%{0:%Y-%m-%d}%'",
        "where day like '%{0:%d.%m.%Y}'",
    ],
)
@given(st.dates(date(2026, 1, 1), date(2040, 1, 1)))
def test_a_real_date_is_masked_alike_on_any_day(form, day):
    assert masked(form.format(day)) == masked(form.format(NOW))
    assert leaks(form.format(day), NOW.replace(day.year, day.month, day.day))


@given(st.lists(st.sampled_from([*READINGS, "%", "%E4", "%20", "+", "十", "年", "\u200f", "1", " "])).map("".join))
def test_masking_keeps_the_text_around_the_readings(text):
    kept = map(re.escape, masked(f"[{text}]").split("<timestamp>"))
    assert re.fullmatch(".+".join(kept), f"[{text}]")
