"""What a recorded function returned or raised comes back as it was, or else recording fails."""

from __future__ import annotations

import json
import sqlite3
import subprocess
import sys
import typing
from collections import Counter, OrderedDict
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Generic, Literal, NamedTuple, Self, TypeVar
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import freezegun
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, RootModel, SecretStr, field_validator
from typing_extensions import TypedDict

from llmcassette import CassetteConfigError, CassetteMiss, recorded

if TYPE_CHECKING:
    from collections.abc import Sequence as OnlyForMypy

T = TypeVar("T")
KEY = "sk-proj-" + "Zx81Qw7Lp2" * 5


class Size(Enum):
    SMALL = 1


@dataclass(frozen=True)
class Stock:
    sku: str
    price: float = 0
    due: date | None = None


@dataclass(frozen=True)
class Reserved(Stock):
    pass


@dataclass
class Approved:
    id: int


@dataclass
class Rejected:
    id: int


class Row(NamedTuple):
    id: int
    price: float


class Delivery(TypedDict):
    sku: str
    due: date


class Colour(StrEnum):
    RED = "red"


class Order(BaseModel):
    model_config = ConfigDict(strict=True, extra="allow")

    kind: Literal["order"] = "order"
    id: UUID = Field(default_factory=uuid4)
    note: str = None
    total: float = 0
    placed: datetime | None = Field(None, serialization_alias="placedAt")
    label: bytes = b""


class Page(BaseModel, Generic[T]):
    items: list[T]


class Shouting(BaseModel):
    text: str

    @field_validator("text")
    @classmethod
    def louder(cls, text):
        return text + "!"


class Cached(BaseModel):
    _rows: int = PrivateAttr(0)


class Login(BaseModel):
    password: SecretStr


@dataclass
class Holder:
    thing: Any = field(default_factory=object)


def cached():
    model = Cached()
    model._rows = 3
    return model


NOON = datetime(2024, 3, 1, 12)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [
        (None, None),
        ("$same", str),
        ("lone \ud800", str),
        ({"b": [1, 1.0, True, None, 10**30], "a": {"$date": "x", "(type)": 1}}, dict[str, Any]),
        (float("nan"), float),
        (3, float),
        (None, str),
        ({"n": "1"}, dict[str, int]),
        (b"text\n", bytes),
        (b"\xff\x00", bytes),
        ({"raw": [b"\xff", b"text", "text"]}, Any),
        (b"1", str | bytes),
        (date(2024, 3, 1), str | date),
        ("2024-03-01", date | str),
        (NOON, date | datetime),
        ([NOON, NOON.replace(tzinfo=UTC), NOON.replace(tzinfo=timezone(timedelta(hours=2)))], list[datetime]),
        (datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Paris"), fold=1), datetime),
        ((time(9), timedelta(days=2), Decimal("1.50"), Path("a/b")), tuple[time, timedelta, Decimal, Path]),
        ([(1, "a"), (2, "b")], list[tuple]),
        ([Row(1, 2)], list[Row]),
        ({3, 1, 2}, set[int]),
        ({2: Size.SMALL, 1: Size.SMALL}, dict[int, Size]),
        ({date(2024, 3, 1): 1}, dict[date, float]),
        (OrderedDict(b=1, a=2), OrderedDict[str, int]),
        (Stock("A", 3, date(2024, 3, 1)), Stock),
        ([Stock("A"), None], list[Stock | None]),
        (Rejected(1), Annotated[Approved | Rejected | None, "verdict"]),
        ({"due": date(2024, 3, 1), "sku": "A"}, Delivery),
        (Order(), Order),
        (Order(placed=NOON.replace(tzinfo=UTC), label=b"\xff", gift=True), Order),
        (Order.model_validate_json('{"placed": "2024-03-01T12:00:00Z"}'), Order),
        (Page[Stock](items=[Stock("A", 1.5)]), Page[Stock]),
        (RootModel[list[date]]([date(2024, 3, 1)]), RootModel[list[date]]),
        ([(1, NOON.replace(tzinfo=ZoneInfo("Europe/Paris")), Decimal("1.50"), UUID(int=7))], list[tuple]),
        ({"due": date(2024, 3, 1), "text": "2024-03-01", "in": timedelta(hours=1), "at": Path("a/b")}, dict),
        ({"total": Decimal("0.10")}, dict[str, float]),
        ({7: {"tags": {"a"}, "at": time(9)}}, Any),
        (Counter("aab"), Any),
        ([Stock("A")], typing.Sequence[Stock]),
        (Holder((NOON, b"x")), Holder),
        (subprocess.CompletedProcess(("ls", Path("a")), 0, b"out", None), subprocess.CompletedProcess),
    ],
    ids=lambda one: type(one).__name__,
)
def test_a_result_comes_back_exactly(round_trip, value, annotation):
    replayed = round_trip(value, annotation)
    assert (type(replayed), repr(replayed)) == (type(value), repr(value))
    assert getattr(replayed, "model_fields_set", None) == getattr(value, "model_fields_set", None)


JSON = st.recursive(
    st.one_of(st.none(), st.booleans(), st.integers(), st.floats(), st.text(), st.binary(), st.dates(), st.uuids()),
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.tuples(inner, inner),
        st.dictionaries(st.text(), inner, max_size=4),
        st.dictionaries(st.integers(), inner, max_size=2),
    ),
    max_leaves=10,
)


@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(JSON)
def test_standard_types_need_no_annotation(round_trip, value):
    assert repr(round_trip(value)) == repr(value)


def holding_itself():
    items = []
    items.append(items)
    return items


@pytest.mark.parametrize(
    ("value", "annotation", "cause"),
    [
        (object(), Any, "result is of type object"),
        (Holder(), Holder, "result.thing is of type object"),
        (iter([1]), Any, "result is of type list_iterator"),
        ({1: "a", "b": 2}, Any, "result would come back with other keys"),
        ({"size": Size.SMALL}, dict, "result.size is of type Size, but would come back as int"),
        ({Colour.RED: "a"}, Any, "result would come back with other keys"),
        ({Colour.RED}, set[str], "result would come back with another value"),
        (Stock("A"), Any, "result is of type Stock, but would come back as dict"),
        (Reserved("A"), Stock, "result is of type Reserved, but would come back as Stock"),
        ([Rejected(1)], list[Approved | Rejected], "is of type Rejected, but would come back as Approved"),
        (Stock("A"), int, "result does not fit its annotation"),
        (Stock("A"), Self, "an annotation that pydantic cannot use"),
        (Stock("A"), "OnlyForMypy", "name 'OnlyForMypy' is not defined"),
        (Shouting(text="hi"), Shouting, "result.text would come back with another value"),
        (cached(), Cached, "without its private attributes"),
        (Login(password="hunter2"), Login, "result.password is of type SecretStr"),
        (holding_itself(), list, "holds itself"),
    ],
    ids=lambda one: type(one).__name__,
)
def test_what_would_not_come_back_fails_while_recording(round_trip, path, value, annotation, cause):
    with pytest.raises(CassetteConfigError, match=f"tool cannot be recorded: .*{cause}"):
        round_trip(value, annotation)
    assert not list(path.parent.glob("*"))


def test_annotations_that_are_text_local_or_variable(record, replay):
    @dataclass
    class Line:
        due: date

    @dataclass
    class Basket:
        lines: list[Line]

        @recorded
        def emptied(self) -> Self:
            return Basket([])

    @recorded
    def basket(_: OnlyForMypy | None = None) -> Basket:
        return Basket([Line(date(2024, 3, 1))])

    @recorded
    def fetch(kind: type[T], id: int) -> T | None:
        return kind(id)

    @recorded
    def names() -> OnlyForMypy[str]:
        return ["a"]

    for block in (record, replay):
        with block():
            assert basket() == Basket([Line(date(2024, 3, 1))])
            assert Basket([]).emptied() == Basket([])
            assert (fetch(Rejected, 1), fetch(Approved, 1), names()) == (Rejected(1), Approved(1), ["a"])


def test_a_recording_that_no_longer_fits_the_annotation_is_a_miss(record, replay):
    def tool() -> Stock:
        return Stock("A")

    with record():
        recorded(tool)()
    for annotation in (Approved, dict):
        tool.__annotations__["return"] = annotation
        with pytest.raises(CassetteMiss, match=r"(?s)no longer fits the code.*record"), replay():
            recorded(tool)()


def test_a_result_that_its_caller_changes_is_stored_and_repeated_as_it_was(record, replay):
    @recorded
    def tool() -> dict[str, Any]:
        return {"rows": [1]}

    with record():
        tool()["rows"].append(2)
    with replay(repeat=True):
        tool()["rows"].append(3)
        assert tool() == {"rows": [1]}


@pytest.mark.parametrize("value", [f"key {KEY}", KEY.encode(), [b"\xff " + KEY.encode()], {"password": "hunter2!x"}])
def test_a_secret_in_a_result_stays_off_the_disk(round_trip, path, value):
    replayed = repr(round_trip(value))
    assert "REDACTED" in replayed
    assert not any(secret in replayed + path.read_text() for secret in (KEY, "hunter2"))


def test_a_function_s_name_can_make_its_result_a_secret(record, path):
    @recorded
    def get_db_password():
        return "hunter2!x"

    @recorded
    def reset_password():
        return "done"

    with record():
        assert (get_db_password(), reset_password()) == ("hunter2!x", "done")
    assert "hunter2" not in path.read_text() and "done" in path.read_text()


def test_dates_under_a_frozen_clock(round_trip):
    with freezegun.freeze_time(NOON):
        assert round_trip((date.today(), datetime.now()), tuple[date, datetime]) == (NOON.date(), NOON)
        assert round_trip(Stock("A", 1, date.today()), Stock).due == NOON.date()
        assert round_trip(datetime.now(), datetime | None) == NOON


def test_a_result_that_redaction_would_break_fails_while_recording(round_trip):
    with pytest.raises(CassetteConfigError, match=r"once its secrets are removed, result\.id does not fit"):
        round_trip(Approved(123456789), Approved, redact=[r"\d{9}"])


class OutOfStock(LookupError):
    stock: Stock

    def __init__(self, stock, *, code):
        super().__init__(f"{stock.sku} is sold out")
        self.stock, self.code = stock, code


class Unreachable(Exception):
    def __init__(self, connection):
        self.connection = connection

    def __str__(self):
        return f"{type(self.connection).__name__} is closed"


def failure_of(action):
    with pytest.raises(Exception) as caught:
        action()
    return caught.value


@pytest.fixture
def raised_again(record, replay):
    def run(error):
        @recorded
        def tool():
            raise error

        for block in (record, replay):
            with block(), pytest.raises(type(error)) as caught:
                tool()
        assert caught.value is not error
        return caught.value

    return run


@pytest.mark.parametrize(
    ("error", "attributes"),
    [
        (ValueError("no such sku"), "args"),
        (KeyError("A"), "args"),
        (KeyError(7), "args"),
        (TimeoutError(), "args"),
        (StopIteration(3), "value"),
        (SystemExit(2), "code"),
        (FileNotFoundError(2, "No such file", "a.txt"), "errno filename"),
        (failure_of(b"\xff".decode), "object reason"),
        (failure_of(lambda: json.loads("{")), "pos doc"),
        (subprocess.CalledProcessError(3, ["ls"], b"out"), "returncode cmd stdout"),
        (failure_of(lambda: Page[int](items=["x"])), "title"),
        (sqlite3.OperationalError("no such table"), "args"),
        (OutOfStock(Stock("A"), code=4), "stock code"),
        (ExceptionGroup("two", [KeyError("A"), ValueError("B")]), "message exceptions"),
    ],
    ids=lambda one: type(one).__name__,
)
def test_an_exception_replays_with_its_type_and_message(raised_again, error, attributes):
    again = raised_again(error)
    assert (type(again), str(again)) == (type(error), str(error))
    for name in attributes.split():
        assert repr(getattr(again, name)) == repr(getattr(error, name))


@pytest.mark.parametrize(
    "error",
    [Unreachable(sys.stdin), KeyError(Size.SMALL), KeyError((1, 2)), failure_of(lambda: Shouting(text=object()))],
    ids=lambda one: type(one).__name__,
)
def test_a_message_survives_what_it_was_made_from(raised_again, error):
    assert str(raised_again(error)) == str(error)


def test_a_file_never_makes_code_be_imported(record, replay, path, tmp_path, monkeypatch):
    (tmp_path / "planted.py").write_text("class OutOfStock(Exception): pass")
    monkeypatch.syspath_prepend(tmp_path)

    @recorded
    def tool():
        raise OutOfStock(Stock("A"), code=4)

    with record(), pytest.raises(OutOfStock):
        tool()
    path.write_text(path.read_text().replace(f"raised: {__name__}.", "raised: planted."))
    with replay(), pytest.raises(LookupError, match="A is sold out") as caught:
        tool()
    assert (caught.type.__module__, caught.type.__name__) == ("planted", "OutOfStock")
    assert "planted" not in sys.modules
