"""The page in a real browser: every control, against `results.csv`."""

import re

import pytest
from support.browser import (
    find_figure,
    open_report,
    read_leaderboard,
    read_traces,
    select_options,
    wait_until_idle,
)

import bearingbench as bb
from bearingbench.evaluation.ranking import RankingEntry
from bearingbench.reporting.pairwise import format_entry_name

pytestmark = pytest.mark.slow

RECORDINGS_DATASET = "<u>rig & co"
DEFAULT_SELECTION = {"dataset": "sim-rolling", "split": "forward", "percentile": 99}


def select_rows(frame, **filters):
    """Filter a stored table, which first gets the column `name` with each row's display name."""
    frame = frame[frame.rule.isin(["single", "or"])]
    entries = frame[list(RankingEntry._fields)].itertuples(index=False)
    frame = frame.assign(name=[format_entry_name(RankingEntry(*entry)) for entry in entries])
    for column, value in filters.items():
        frame = frame[frame[column] == value]
    return frame


def parse_number(text):
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


def assert_leaderboard_matches(page, run, **filters):
    columns = read_leaderboard(page)
    for metric in ("balanced-accuracy", "fpr"):
        rows = select_rows(run.results, metric=metric, state="", **filters)
        expected = rows.groupby("name").value.mean().to_dict()
        cells = zip(columns["method"], columns[metric], strict=True)
        actual = {name: parse_number(text) for name, text in cells if text}
        assert actual == pytest.approx(expected, abs=5.1e-4)


def assert_timeline_matches(page, run, **filters):
    """Compare the timeline's counts and points with `results.csv`, and return its traces."""
    expected = select_rows(run.results, state="", **filters).set_index("metric").value
    text = page.text_content("#timeline .alarm-counts")
    counts = [tuple(map(int, pair)) for pair in re.findall(r"(\d+) of (\d+)", text)]
    (false_alarm_count, healthy_count), (true_alarm_count, faulty_count) = counts
    assert false_alarm_count / healthy_count == pytest.approx(expected["fpr"])
    assert true_alarm_count / faulty_count == pytest.approx(expected["recall"])
    traces = read_traces(page, "Score ")
    point_counts = {name: len(trace["x"]) for name, trace in traces.items()}
    assert point_counts.get("false alarm", 0) == false_alarm_count
    assert point_counts.get("missed fault", 0) == faulty_count - true_alarm_count
    return traces


def test_page_sorts_filters_and_prints_with_special_names(browser, ranked_project, special_names):
    run = bb.load(ranked_project.output_directory)
    methods = [f"{name} on band-energy" for name in special_names]
    with open_report(browser, run) as page:
        assert_leaderboard_matches(page, run, **DEFAULT_SELECTION)
        assert set(read_leaderboard(page)["method"]) >= set(methods)
        for is_descending in (False, True):
            page.locator("#leaderboard th", has_text="auroc").click()
            *values, failed_value = read_leaderboard(page)["auroc"]
            assert values == sorted(values, key=float, reverse=is_descending)
            assert failed_value == ""
        page.locator("#leaderboard input").fill("A|B")
        assert read_leaderboard(page)["method"] == ["a|b on band-energy"]

        read_traces(page, "The leaders")
        ticks = find_figure(page, "The leaders").locator(".ytick").all_text_contents()
        unwrapped_ticks = {tick.replace(" ", "") for tick in ticks}
        assert {method.replace(" ", "") for method in methods} <= unwrapped_ticks

        select_options(page, "#timeline", timeline=methods[0], unit="sim12")
        filters = DEFAULT_SELECTION | {"name": methods[0], "unit": "sim12"}
        traces = assert_timeline_matches(page, run, **filters)
        cell = {"split": "forward", "unit": "sim12", "detector": special_names[0]}
        assert traces["threshold"]["y"][0] == pytest.approx(run.thresholds_of(**cell)["single"])
        scores = run.scores_of(**cell)
        expected = scores[scores.role != "evaluation"].score.tolist()
        assert traces["trained or calibrated"]["y"] == pytest.approx(expected, abs=0.02)
        assert "faulty from here" in page.text_content("#timeline .plot")
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]

        page.emulate_media(media="print")
        page.wait_for_function("!document.querySelector('.plot[aria-busy=true]')")
        filter_status = page.locator("#leaderboard .filter-status").inner_text()
        assert filter_status.startswith("Showing 1 of 11 rows")
        assert not page.locator("#controls").is_visible()
        assert page.locator("details").evaluate_all("all => all.every(details => details.open)")
        get_right_edges = "all => all.map(element => element.getBoundingClientRect().right)"
        (page_edge,) = page.locator("body").evaluate_all(get_right_edges)
        assert max(page.locator(".printed table").evaluate_all(get_right_edges)) <= page_edge


def test_page_shows_stored_values_for_each_selection(browser, perturbed_project):
    run = bb.load(perturbed_project.output_directory)
    selection = DEFAULT_SELECTION.copy()
    with open_report(browser, run) as page:
        assert_leaderboard_matches(page, run, **selection)

        chips = page.locator("#selection .chips button")
        initial_names = chips.all_text_contents()
        added_name = page.locator("#selection option").last.text_content()
        page.select_option("#selection select", label=added_name)
        page.click("#selection .picker button")
        wait_until_idle(page)
        chips.first.click()
        wait_until_idle(page)
        expected_names = [*initial_names[1:], added_name]
        assert chips.all_text_contents() == expected_names

        traces = read_traces(page, "False alarms by bearing")
        assert set(traces) == {"nominal", *expected_names}
        rates = select_rows(run.results, metric="fpr", name=added_name, **selection).value
        assert traces[added_name]["x"] == pytest.approx(rates.tolist(), abs=1e-4)
        for title, perturbation, column in (
            ("Detection against level", "impacts", "recall"),
            ("Nuisance by level", "noise", "balanced_accuracy"),
            ("Training", "fewer", "false_alarms"),
        ):
            find_figure(page, title).locator("select").select_option(label=column.replace("_", " "))
            wait_until_idle(page)
            rows = select_rows(
                run.perturbed, perturbation=perturbation, name=added_name, **selection
            )
            expected = rows.groupby("level")[column].mean()
            trace = read_traces(page, title)[added_name]
            assert trace["x"] == expected.index.tolist()
            assert trace["y"] == pytest.approx(expected.tolist(), abs=1e-4)

        # A running threshold on two indicators, at another percentile.
        select_options(page, threshold="ewma", percentile="90")
        selection |= {"threshold": "ewma", "percentile": 90}
        assert_leaderboard_matches(page, run, **selection)
        assert all(name.endswith("under ewma") for name in chips.all_text_contents())
        pair_name = "<i>pair</i>(weight=0.5) under ewma"
        select_options(page, "#timeline", timeline=pair_name, unit="sim2")
        assert_timeline_matches(page, run, name=pair_name, unit="sim2", **selection)
        assert re.search("running statistic of ?<b>peak", page.text_content("#timeline .plot"))

        select_options(page, dataset=RECORDINGS_DATASET)
        selection["dataset"] = RECORDINGS_DATASET
        assert_leaderboard_matches(page, run, **selection)
        assert_timeline_matches(page, run, name=pair_name, **selection)

        select_options(page, split="shuffled")  # it has no time order, and so no ewma
        del selection["threshold"]
        assert_leaderboard_matches(page, run, **selection | {"split": "shuffled"})
        assert "This split leaks" in page.text_content("#verdict")
        assert page.locator("main u, main i, header u, header i").count() == 0


def test_page_on_dark_phone_is_legible_and_prints_in_light_colors(browser, perturbed_project):
    run = bb.load(perturbed_project.output_directory)
    with open_report(browser, run, width=390, color_scheme="dark") as page:
        assert_leaderboard_matches(page, run, **DEFAULT_SELECTION)
        read_traces(page, "Nuisances")
        figure = find_figure(page, "Nuisances")
        get_heights = "all => all.map(element => element.getBoundingClientRect().height)"
        assert min(figure.locator("svg text").evaluate_all(get_heights)) > 11
        assert page.evaluate("document.documentElement.scrollWidth") == 390

        page.locator("#leaderboard .scroll").evaluate("element => element.scrollLeft = 9999")
        assert 0 <= page.locator("#leaderboard td.name").first.bounding_box()["x"] < 40

        plot, get_background = figure.locator(".plot"), "plot => plot.layout.paper_bgcolor"
        assert plot.evaluate(get_background) == "#1a2029"
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert plot.evaluate(get_background) == "#ffffff"
        assert page.evaluate("[...document.querySelectorAll('.plot')].every(plot => plot.data)")
