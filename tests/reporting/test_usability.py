"""The page in a real browser: the first screen, the URL, the keyboard, touch and paper."""

import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from support.browser import (
    VIEWPORT_HEIGHT,
    find_figure,
    open_report,
    read_leaderboard,
    read_traces,
    wait_until_idle,
)

import bearingbench as bb

pytestmark = pytest.mark.slow

READ_STATE = """() => ({
    verdict: document.querySelector("#verdict").innerText,
    values: [...document.querySelectorAll("select:not(#selection *), input")].map(x => x.value),
    chips: [...document.querySelectorAll(".chips button")].map(chip => chip.innerHTML),
    open: [...document.querySelectorAll("details")].map(details => details.open),
    legends: [...document.querySelectorAll(".legend")].map(legend => legend.innerText),
})"""
PDF_ZOOM = 3


def press_keys(page, *keys):
    for key in keys:
        page.keyboard.press(key)
        wait_until_idle(page)


def tab_to(page, selector):
    """Press Tab until the element `selector` has the focus, and assert that nothing covers it."""
    for _ in range(100):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            break
    assert page.evaluate(
        """selector => {
            const element = document.activeElement;
            const { x, y, width, height } = element.getBoundingClientRect();
            const top = document.elementFromPoint(x + width / 2, y + height / 2);
            return element.matches(selector) && element.contains(top);
        }""",
        selector,
    ), selector


def test_verdict_is_on_first_screen_of_phone_and_desktop(browser, perturbed_project):
    with open_report(browser, bb.load(perturbed_project.output_directory)) as page:
        for width in (1300, 390):
            page.set_viewport_size({"width": width, "height": VIEWPORT_HEIGHT})
            for selector in (".headline", ".explanation", ".cautions li >> nth=0"):
                box = page.locator(f"#verdict {selector}").bounding_box()
                assert 0 < box["y"] < box["y"] + box["height"] < VIEWPORT_HEIGHT


def test_keyboard_operates_every_control_and_url_restores_view(browser, perturbed_project):
    run = bb.load(perturbed_project.output_directory)
    with open_report(browser, run) as page:
        initial_state = page.evaluate(READ_STATE)
        tab_to(page, "[name=percentile]")
        press_keys(page, "ArrowUp")
        assert "90th percentile" in page.text_content("#verdict")
        tab_to(page, "#verdict summary")
        press_keys(page, "Enter")
        tab_to(page, "#leaderboard th:nth-child(2) button")
        press_keys(page, "Enter", "Enter")
        page.focus("#leaderboard input")
        page.keyboard.type("pair")
        methods = read_leaderboard(page)["method"]
        assert methods == sorted(methods, reverse=True) and len(methods) == 4

        chips = page.locator(".chips button")
        initial_names = chips.all_text_contents()
        tab_to(page, ".chips button")
        press_keys(page, "Enter")
        assert page.evaluate("document.activeElement.textContent") == initial_names[1]
        tab_to(page, "#selection select")
        press_keys(page, "ArrowDown", "ArrowDown")
        assert chips.all_text_contents() == initial_names[1:]
        added_name = page.text_content("#selection option:checked")
        press_keys(page, "Tab", "Enter")
        assert chips.all_text_contents() == [added_name, *initial_names[1:]]

        for name in ("show.Sensitivity against false alarms (injected)", "timeline", "unit"):
            tab_to(page, f"[name='{name}']")
            press_keys(page, "ArrowDown")
        first_time = min(read_traces(page, "Score over life")["trained or calibrated"]["x"])
        tab_to(page, "[name=from]")
        press_keys(page, "PageUp")
        traces = read_traces(page, "Score over life")
        assert min(traces["trained or calibrated"]["x"]) > first_time
        page.focus("[name=split]")
        tab_to(page, "nav a[href='#alarms']")
        press_keys(page, "Enter")
        page.wait_for_url(re.compile("section=alarms"))

        state, leaderboard, url = page.evaluate(READ_STATE), read_leaderboard(page), page.url
        assert [key for key in state if state[key] == initial_state[key]] == []
        page.focus("[name=dataset]")
        press_keys(page, "ArrowDown", "ArrowUp")  # another view does not reset the controls
        assert (page.evaluate(READ_STATE), read_leaderboard(page)) == (state, leaderboard)

    with open_report(browser, run, fragment=url[url.index("#") :]) as page:
        assert 0 <= page.locator("#alarms").bounding_box()["y"] < 200
        assert (page.evaluate(READ_STATE), read_leaderboard(page)) == (state, leaderboard)
        assert read_traces(page, "Score over life") == traces
        page.click("#overview dt:last-of-type a")
        page.wait_for_selector("#verdict .scope:has-text('rig & co')")
        page.go_back()
        page.wait_for_selector("#verdict .scope:has-text('sim-rolling')")


def test_phone_scrolls_over_life_plot_and_ignores_invalid_url(browser, perturbed_project):
    run = bb.load(perturbed_project.output_directory)
    fragment = "#dataset=gone&detector=<b>&unit=%&from=x&sort.leaderboard=none&section=none"
    with open_report(browser, run, 390, fragment, has_touch=True, is_mobile=True) as page:
        assert "sim-rolling" in page.text_content("#verdict .scope")
        assert page.locator(".chips button").count() >= 4
        read_traces(page, "Score over life")
        session, start = page.context.new_cdp_session(page), page.evaluate("scrollY")
        touches = [("touchStart", 250), *(("touchMove", y) for y in range(230, 50, -30))]
        for event_type, y in touches:
            event = {"type": event_type, "touchPoints": [{"x": 220, "y": y}]}
            session.send("Input.dispatchTouchEvent", event)
        page.wait_for_function(f"scrollY > {start + 100}", timeout=10_000)

        read_traces(page, "ROC curves")
        ticks = find_figure(page, "ROC curves").locator(".xtick").all_text_contents()
        assert ticks == ["0.1%", "1%", "10%", "100%"]


@pytest.mark.skipif(not shutil.which("pdftohtml"), reason="Poppler's pdftohtml is not on PATH")
def test_printed_page_has_no_small_text_and_repeats_headers(browser, ranked_project):
    with open_report(browser, bb.load(ranked_project.output_directory), 390) as page:
        columns = read_leaderboard(page)
        page.evaluate("""() => {  // a table that is longer than a page
            const body = document.querySelector("#failures tbody");
            for (let index = 0; index < 60; index++) body.append(body.rows[0].cloneNode(true));
        }""")
        page.emulate_media(media="print")
        page.wait_for_selector("#leaderboard .printed")
        printed_columns = page.locator("#leaderboard .printed th").all_text_contents()
        assert set(printed_columns) == set(columns)
        assert printed_columns.count("method") > 1
        page.pdf(path="report.pdf", format="A4")
    options = "-xml", "-stdout", "-i", "-zoom", str(PDF_ZOOM), "-noroundcoord"
    process = subprocess.run(["pdftohtml", *options, "report.pdf"], capture_output=True, check=True)
    document = ElementTree.fromstring(process.stdout)
    sizes = {font.get("id"): float(font.get("size")) for font in document.iter("fontspec")}
    assert min(sizes[text.get("font")] for text in document.iter("text")) >= 7 * PDF_ZOOM
    pages = [" ".join(" ".join(page.itertext()).split()) for page in document.iter("page")]
    assert any("small title" in text and "1,000" in text for text in pages)
    failure_pages = [text for text in pages if "ValueError" in text]
    assert len(failure_pages) > 1
    assert all("cause" in text for text in failure_pages)
