"""A titled list of tests, which the reports of `upgrade` and `trend` are made of."""

from typing import Literal, NamedTuple

from llmcassette.reports import markdown, text

Tone = Literal["bad", "doubtful", "good", "neutral"]

COLOURS = {"bad": text.RED, "doubtful": text.YELLOW, "good": text.GREEN, "neutral": text.BLUE}
_MOST_ROWS = 20
_LONGEST_QUOTE = 500


class Row(NamedTuple):
    name: str  # the user's
    remark: str = ""  # ours alone, so that Markdown may show it as prose
    quote: str = ""  # anyone's


class Listing(NamedTuple):
    title: str
    tone: Tone
    rows: list[Row]


def as_text(listing: Listing) -> list[str]:
    lines = ["", text.paint(listing.title, text.BOLD, COLOURS[listing.tone])]
    for name, remark, quote in listing.rows:
        lines.append(text.paint(f"  {name}: {remark}" if remark else f"  {name}"))
        lines += [text.paint(f"      {quote}", text.DIM)] * bool(quote)
    return lines


def as_markdown(listing: Listing) -> str:
    """Cut short, since it has to fit in a comment."""
    lines = [
        f"- {markdown.code(name, _LONGEST_QUOTE)}"
        + f": {markdown.plain(remark)}" * bool(remark)
        + f"<br>{markdown.code(quote, _LONGEST_QUOTE)}" * bool(quote)
        for name, remark, quote in listing.rows[:_MOST_ROWS]
    ]
    if len(listing.rows) > _MOST_ROWS:
        lines.append(f"- and {len(listing.rows) - _MOST_ROWS:,} more")
    return "\n".join([f"### {listing.title}", "", *lines])
