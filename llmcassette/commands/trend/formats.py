"""Each format's layout."""

import json
from collections.abc import Iterator
from typing import Any

from llmcassette.base.text import count
from llmcassette.commands.trend import charts, summary
from llmcassette.commands.trend.falls import Fall
from llmcassette.commands.trend.history import Point, Series
from llmcassette.commands.trend.summary import Dataset, Trend
from llmcassette.reports import listing, markdown, page, text
from llmcassette.reports.listing import Listing, Row


def _rows(trend: Trend, dataset: Dataset) -> Iterator[Row]:
    yield from (Row(summary.name_of(one), trend.lately(one)) for one in dataset.telling)
    if dataset.never_failed:
        yield Row(count(len(dataset.never_failed), "plain test"), "never failed")


def as_text(trend: Trend) -> str:
    lines = [text.paint(trend.verdict, text.BOLD), text.paint(trend.span, text.DIM)]
    listings = list(trend.listings())
    for dataset in trend.datasets:
        facts = "; ".join(filter(None, [dataset.spending, dataset.served and f"served by {dataset.served}"]))
        listings.append(Listing(dataset.title + f": {facts}" * bool(facts), "neutral", list(_rows(trend, dataset))))
    return "\n".join(lines + [line for one in listings for line in listing.as_text(one)]) + "\n"


def as_markdown(trend: Trend) -> str:
    parts = [f"## {trend.verdict}", trend.span, *map(listing.as_markdown, trend.listings())]
    for dataset in trend.datasets:
        title = f"Dataset {markdown.code(dataset.name)}" if dataset.name else "Outside the eval tier"
        facts = [markdown.plain(dataset.spending), dataset.served and f"served by {markdown.code(dataset.served)}"]
        title = " · ".join(filter(None, [title, *facts]))
        parts.append(listing.as_markdown(Listing(title, "neutral", list(_rows(trend, dataset)))))
    return "\n\n".join(parts) + "\n"


def as_json(trend: Trend) -> str:
    history = trend.history
    found = {
        "version": 1,
        "verdict": trend.verdict,
        "runs": [run.time.isoformat() for run in history.runs],
        "flagged": list(map(_fall, trend.falls)),
        "notes": [{"file": str(path), "note": note} for path, note in history.notes.items()],
        "series": [_named(one) | {"points": [_point(one, point) for point in one.points]} for one in history.series],
    }
    return json.dumps(found) + "\n"  # indenting a year of points would take longer than all the rest


def _named(series: Series) -> dict[str, Any]:
    return {"dataset": series.dataset or None, "test": series.test, "measure": series.measure}


def _point(series: Series, point: Point) -> dict[str, Any]:
    low, mean, high = charts.estimate(series, point.sample)
    has_interval = point.sample.n > 1 or not series.is_of_scores
    return {
        "run": point.run,
        "n": point.sample.n,
        "mean": mean,
        "low": round(low, 6) if has_interval else None,
        "high": round(high, 6) if has_interval else None,
        "cost": point.case.dollars,
        "served_model": point.case.served or None,
    }


def _fall(fall: Fall) -> dict[str, Any]:
    change = fall.model_change
    sides = {"before": fall.before, "after": fall.after}
    return _named(fall.series) | {
        "kind": "slide" if fall.is_slide else "drop",
        **{name: {"runs": side.runs, "n": side.n, "mean": round(side.mean, 6)} for name, side in sides.items()},
        "p_value": fall.p_value,
        "model_change": change and {"run": change[1].run, "old": change[0].case.served, "new": change[1].case.served},
    }


def as_html(trend: Trend) -> str:
    return page.render("trend.html", trend=trend, words=summary, charts=charts)
