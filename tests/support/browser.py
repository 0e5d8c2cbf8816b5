"""Opening the report in Chromium, and reading what it shows."""

import html
import json
from contextlib import contextmanager

VIEWPORT_HEIGHT = 660  # of a small phone, without the browser's own bars


@contextmanager
def open_report(browser, run, width=1300, fragment="", **options):
    """Yield the page of `run`. Fail on any console message, error, dialog or other request.

    `width` is in pixels, `fragment` is appended to the URL, and `options` go to `new_page`.
    """
    url, unexpected_events = (run.folder / "report.html").as_uri(), []

    def record_request(request):
        if not request.url.startswith((url, "data:")):
            unexpected_events.append(request)

    page = browser.new_page(viewport={"width": width, "height": VIEWPORT_HEIGHT}, **options)
    for event_name in ("console", "pageerror", "dialog"):
        page.on(event_name, lambda event: unexpected_events.append(event))
    page.on("request", record_request)
    page.goto(url + fragment)
    wait_until_idle(page)
    yield page
    page.close()
    assert unexpected_events == []


def wait_until_idle(page):
    page.wait_for_selector("main[aria-busy=false]")


def select_options(page, container="#controls", **labels):
    for name, label in labels.items():
        page.select_option(f"{container} [name={name}]", label=label)
        wait_until_idle(page)


def read_leaderboard(page):
    """Return the text of the visible rows, by column."""
    header, *rows = page.locator("#leaderboard table").first.evaluate(
        """table => [...table.rows]
            .filter(row => !row.hidden)
            .map(row => [...row.cells].map(cell => cell.textContent))"""
    )
    return {name: [row[index] for row in rows] for index, name in enumerate(header)}


def find_figure(page, title):
    return page.locator("figure", has=page.locator("h3", has_text=title))


def read_traces(page, title):
    """Scroll to the figure `title`, and return the first Plotly trace of each name."""
    figure = find_figure(page, title)
    plot = figure.locator(".plot")
    plot.evaluate("plot => plot.scrollIntoView()")
    figure.locator(".plot[aria-busy=false]").wait_for()
    text = plot.evaluate("plot => JSON.stringify(plot.data.map(({name, x, y}) => [name, x, y]))")
    traces = {}
    for name, x, y in json.loads(text):
        traces.setdefault(html.unescape(name), {"x": x, "y": y})
    return traces
