"""What a report says, with no layout.

A `Line`'s plain strings are our own words, in which `backticks` mark a command. Text that a user, a model or a provider
wrote must be `Quoted` there, so that Markdown cannot act on it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

from llmcassette.base.text import count
from llmcassette.comparison.changes import Kind
from llmcassette.comparison.differences import Piece


class Quoted(NamedTuple):
    text: str


Line: TypeAlias = str | list[str | Quoted]
Tone: TypeAlias = Literal["bad", "doubtful", "good", "neutral"]


def parts_of(line: Line) -> list[str | Quoted]:
    return [line] if isinstance(line, str) else line


class Mention(NamedTuple):
    """A test, and where its recording lies."""

    name: str
    file: str
    calls: str = ""  # such as " (calls 1, 2)"
    anchor: str = ""  # of the `Comparison` that a page links to


@dataclass
class Chart:
    """The paths of an SVG, and its labels."""

    WIDTH, HEIGHT = 1000, 200

    line: str
    band: str
    latest: str
    dashes: list[float]  # where a dashed line stands
    shaded_from: float | None
    scale: tuple[str, str]  # top and bottom
    axis: list[str]  # from left to right


class Row(NamedTuple):
    name: str | Mention  # anyone's text
    remark: str = ""  # our own words
    quote: str = ""  # anyone's text
    # Only a page shows these:
    chart: Callable[[], Chart] | None = None
    is_quote_notable: bool = False
    folded: Sequence["Row"] = ()  # the rows that this one sums up


class Edit(NamedTuple):
    """A change, word by word, and the tests that have it."""

    subject: str  # anyone's text
    pieces: list[Piece]
    tests: Sequence[Mention] = ()

    @property
    def first_tests(self) -> Sequence[Mention]:
        return self.tests[:3]

    @property
    def other_tests(self) -> str:
        others = len(self.tests) - len(self.first_tests)
        return f"and {count(others, 'more test')} ({len(self.tests):,} in all)" if others else ""


class Section(NamedTuple):
    """It is left out if it has no rows."""

    title: Line
    rows: Sequence[Row] | Sequence[Edit]
    tone: Tone | Kind = "neutral"  # a page can filter by the kinds
    note: Line = ""  # follows the title
    is_counted: bool = False  # the title says how many rows there are
    is_minor: bool = False  # folded if long; a fold's title must have nothing `Quoted`
    most_in_terminal: int | None = None
    where_the_rest_is: str = ""  # ends the sentence "and 3 more"

    @property
    def is_folded(self) -> bool:
        return self.is_minor and len(self.rows) > 5


class Count(NamedTuple):
    number: int
    what: str
    tone: Tone


class Table(NamedTuple):
    """The first column has names, which may be anyone's text. The others have our figures."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    least_widths: Sequence[int] = ()  # in a terminal


class Utterance(NamedTuple):
    role: str  # that of a message, or `settings`, `tools`, `earlier`, `request`, `answer` or `response`
    text: str


class ShownCall(NamedTuple):
    number: int
    title: str
    utterances: list[Utterance]
    outcome: str


class Conversation(NamedTuple):
    test: str
    notes: list[str]
    calls: list[ShownCall]


class UtterancePair(NamedTuple):
    role: str
    old: list[Piece] | None
    new: list[Piece] | None
    is_folded: bool = False


class CallPair(NamedTuple):
    old: ShownCall | None
    new: ShownCall | None
    kinds: list[Kind]
    utterances: list[UtterancePair]


class Comparison(NamedTuple):
    """A test's old and new conversations, side by side."""

    anchor: str
    test: str
    file: str
    kinds: list[Kind]
    note: str
    calls: list[CallPair]


class Report(NamedTuple):
    """A terminal shows the parts in this order, so that the last are in view. A page starts with tables and advice."""

    title: Line  # of a page, and its heading if there is no verdict
    verdict: str = ""  # our own words
    tone: Tone = "neutral"
    compared: tuple[str, str] | None = None  # the names of the old and the new
    facts: str = ""  # our own words
    counts: Sequence[Count] = ()
    sections: Sequence[Section] = ()
    conversations: Sequence[Conversation] = ()  # for a terminal or a page: no comment has room for them
    tables: Sequence[Table] = ()
    advice: Sequence[Line] = ()  # an empty line starts a paragraph
    details: Sequence[Section] = ()  # long lists, for those who read on

    # What only one format shows. The costly parts are made on demand.
    data: Callable[[], dict[str, Any]] = dict  # JSON's fields, after `version` and `verdict`
    is_data_large: bool = False  # JSON is not indented then, which would take longer than all the rest
    legend: str = ""  # of a page's charts
    comparisons: Callable[[], Iterable[Comparison]] = tuple  # a page ends with them
    topic: str = ""  # starts a comment's heading
    signature: str = ""  # a comment's hidden first line
