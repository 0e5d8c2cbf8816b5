"""The evidence page and the status page in a real browser: on a phone, and printed on A4."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from support import machine

import bearingbench as bb

pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")

UNIT = "<img src=x onerror=alert(1)> cooling_water_pump_north_building_line_4"
SVG_FONT_PIXELS = 12  # 9 pt, at an image's natural size
MIN_FONT_PIXELS_SCRIPT = """() => Math.min(
    ...[...document.querySelectorAll("body *")].filter(node => node.offsetParent)
        .map(node => parseFloat(getComputedStyle(node).fontSize)))"""
IMAGE_SCALES_SCRIPT = "[...document.images].map(image => image.width / image.naturalWidth)"


@pytest.fixture(scope="module")
def directory(tmp_path_factory, stereo_model):
    """Holds `evidence.html` and `status.html` of a machine with an open event."""
    directory = tmp_path_factory.mktemp("pages")
    lines = ["path,unit"]
    for day in range(10, 18):
        impact_hz = 36 * 0.98 if day >= 15 else None
        name = f"logger_07_channel_group_a_2024-03-{day}.npy"
        machine.write_recording(directory / name, (0.9, 0.9), day, seconds=3, impact_hz=impact_hz)
        lines.append(f"{name},{UNIT}")
    (directory / "manifest.csv").write_text("\n".join(lines))
    history = directory / "plant.csv"
    options = {"history": history, "report": directory / "evidence.html", "acceleration_unit": "g"}
    bb.score(stereo_model, directory, **options)
    bb.status([history, directory / "missing.csv"], max_age="2d", report=directory / "status.html")
    return directory


@pytest.fixture(scope="module")
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_page(viewport={"width": 390, "height": 844})


@pytest.mark.parametrize(("name", "image_count"), [("evidence", 9), ("status", 0)])
def test_page_fits_a_phone_with_readable_text(directory, page, name, image_count):
    page.goto((directory / f"{name}.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate(MIN_FONT_PIXELS_SCRIPT) >= 13
    scales = page.evaluate(IMAGE_SCALES_SCRIPT)
    assert len(scales) == image_count
    assert all(scale * SVG_FONT_PIXELS >= 11 for scale in scales)
    assert UNIT in page.inner_text("body")


def test_evidence_page_starts_with_the_facts_of_a_work_order(directory, page):
    page.goto((directory / "evidence.html").as_uri())
    terms, values = (page.locator(f".facts {tag}").all_inner_texts() for tag in ("dt", "dd"))
    facts = {term: " ".join(value.split()) for term, value in zip(terms, values, strict=True)}
    assert (facts["Machine"], facts["Channel"]) == (UNIT, "ch2")
    assert facts["Latest file"].startswith("2024-03-17")
    assert facts["First alarm"].startswith("2024-03-15")
    assert facts["Speed"] == "600 rpm stated; 588 rpm found"
    assert re.fullmatch(r"score .* threshold .* dB over the baseline; .* mm/s", facts["Severity"])
    assert facts["Fault"] == "outer race, at 35.3 Hz"


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="pdftotext is not on PATH")
def test_printed_evidence_is_a4_and_keeps_headings_with_their_spectra(directory, page):
    page.goto((directory / "evidence.html").as_uri())
    pdf = page.pdf(prefer_css_page_size=True)
    size = re.search(rb"/MediaBox \[0 0 ([\d.]+) ([\d.]+)\]", pdf).groups()
    assert list(map(float, size)) == pytest.approx([595, 842], abs=2)
    Path("page.pdf").write_bytes(pdf)
    sheets = subprocess.check_output(["pdftotext", "page.pdf", "-"], encoding="utf-8").split("\f")
    assert all(word in sheets[0] for word in ("Machine", "Speed", "First alarm", "outer race"))
    heading_counts = [sheet.count("Alarm:") for sheet in sheets]
    assert sum(heading_counts) == 3
    assert heading_counts == [sheet.count("Envelope spectrum") for sheet in sheets]
