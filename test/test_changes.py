"""changes: its score, its findings in a series, and its page in a real browser."""

import shutil

import numpy as np
import pyogrio
import pytest
from browser import fits_its_width, opened
from helpers import column, command, refusal, rows, simulated, written
from hypothesis import given
from hypothesis import strategies as st

from lake_localizer.core.errors import UserError
from lake_localizer.monitoring.decisions import Decisions
from lake_localizer.monitoring.false_rate import expected_false
from lake_localizer.monitoring.score import best_runs
from lake_localizer.monitoring.usual import products_of
from lake_localizer.simulation.lake import CENTRE

LAST = "=<i>last"
HEADER = "object_x,object_y,last_unchanged,first_seen,decision\n"


def best_run(features, covariance, seen=None):
    seen = np.ones(len(features), bool) if seen is None else seen
    scores, runs = best_runs(products_of(features[None] * seen[:, None]), covariance[None], seen[None])
    return scores[0], tuple(runs[0])


@given(st.integers(0, 1000), st.integers(1, 7), st.integers(0, 7), st.sets(st.integers(1, 8), max_size=3))
def test_the_best_run_is_the_one_that_changed_among_the_surveys_that_saw_it(seed, first, length, missing):
    rng, surveys = np.random.default_rng(seed), np.arange(9)
    seen, changed = ~np.isin(surveys, list(missing)), (surveys >= first) & (surveys <= first + length)
    features = rng.normal(size=200) + rng.normal(0, 0.02, (9, 200)) + changed[:, None] * rng.normal(0, 0.07, 200)
    score, run = best_run(features, 0.08 * np.eye(9), seen)
    if (shown := surveys[changed & seen]).size:
        assert score > 1.5 and run == (shown[0], shown[-1])
    else:
        assert score < 0.6


def test_a_season_that_comes_back_is_no_change():
    rng, winter = np.random.default_rng(0), np.arange(8) % 4 > 1
    features = rng.normal(0, 0.02, (8, 200)) + winter[:, None] * rng.normal(0, 0.1, 200)
    covariance = 0.08 * np.eye(8) + np.outer(winter, winter)  # here the season is twice as strong as usual
    assert best_run(features, covariance)[0] < 0.4
    features[2:4] += rng.normal(0, 0.07, 200)  # a thing that is there in one winter only
    assert best_run(features, covariance)[0] > 1.5


@pytest.mark.parametrize("real", [0, 30, 300])
def test_false_findings_are_as_many_as_expected(real):
    rng, counts = np.random.default_rng(real), []
    for _ in range(40):
        chance = rng.normal(0.3, 0.3, 1000)
        scores = np.sort(np.append(chance, rng.uniform(1.5, 3, real)))[::-1][:500]
        expected = expected_false(scores, 1000)
        counts.append(np.isin(scores[expected <= 3], chance).sum())
        assert (expected <= 3).sum() >= 0.97 * real
    assert 1.5 < np.mean(counts) < 6


@pytest.fixture(scope="module")
def weeks(tmp_path_factory, lake):
    """Three things change: two before the third survey, and one before the fourth."""
    folder, common = tmp_path_factory.mktemp("weeks"), {"changes": 3, "rate": 1 / 3}
    return [
        lake / "summer",
        simulated(folder / "second", seed=7, made=0, passing=2, **common),
        simulated(folder / "third", seed=14, made=2, **common),
        simulated(folder / LAST, seed=21, **common),
    ]


@pytest.fixture(scope="module")
def listed(tmp_path_factory, weeks, model):
    out = tmp_path_factory.mktemp("listed") / "out"
    command("changes", model, *weeks[::-1], "--out", out)
    return out


def places(table, prefix=""):
    return np.transpose(CENTRE.to_map(column(table, f"{prefix}latitude"), column(table, f"{prefix}longitude")))


def test_each_thing_is_found_once_with_its_place_and_date_and_passing_boats_are_not(listed, weeks):
    found, true = rows(listed / "changes.csv"), rows(weeks[3] / "true_changes.csv")
    assert list(found[0])[:6] == ["rank", "score", "x", "y", "latitude", "longitude"]
    apart = np.linalg.norm(places(true)[:, None] - places(found, "object_"), axis=-1)
    assert len(found) <= 4 and (apart.min(1) < 4).all()
    for thing, index in zip(true, apart.argmin(1), strict=True):
        early = thing in rows(weeks[2] / "true_changes.csv")
        dates = ("2014-07-08", "2014-07-15", "2014-07-22") if early else ("2014-07-15", "2014-07-22", "2014-07-22")
        assert tuple(found[index][key] for key in ("last_unchanged", "first_seen", "last_seen")) == dates
        assert 1 < float(found[index]["size_m"]) < 7 and found[index]["last_survey"] == f"'{LAST}"
    assert (abs(np.linalg.norm(places(found) - places(found, "object_"), axis=1) - 11) < 7).all()
    assert pyogrio.read_info(listed / "changes.geojson")["features"] == len(found)


def test_what_a_survey_did_not_see_is_unknown(tmp_path, lake, model):
    half = simulated(tmp_path / "half", seed=4, laps=0.5, rate=1 / 3)
    said = command("changes", model, lake / "summer", half, "--out", tmp_path / "out")
    assert said.startswith("Findings: 0.") and 35 < int(said.split()[2][:-1]) < 65


def test_surveys_that_share_no_shore_give_no_findings(tmp_path, lake, model):
    elsewhere = simulated(tmp_path / "elsewhere", lake=2, laps=0.02)
    assert "Findings: 0. 0% of the" in command("changes", model, lake / "fast", elsewhere, "--out", tmp_path / "out")
    assert "Findings: 0. 0% of the" in command(
        "changes", model, lake / "fast", lake / "fast", "--out", tmp_path / "out"
    )
    assert "Findings: 0. 0% of the" in command("changes", model, elsewhere, elsewhere, "--out", tmp_path / "out")
    assert "at least two" in refusal("changes", model, lake / "fast", "--out", tmp_path / "out")


def test_the_page_alone_filters_and_slides_on_a_phone(tmp_path, listed):
    found = rows(listed / "changes.csv")
    shutil.copy(listed / "index.html", tmp_path)
    with opened(tmp_path / "index.html", viewport={"width": 360, "height": 700}) as page:
        assert page.inner_text("h1").startswith(f"Changes from summer to {LAST}") and fits_its_width(page)
        page.wait_for_function("before.naturalWidth && after.naturalWidth && before.src != after.src")
        shown = page.locator("#pictures").screenshot()
        page.press("#slider", "End")
        assert page.locator("#pictures").screenshot() != shown

        def visible():
            return page.locator("#list tr:visible").count()

        page.select_option("#from", "3")
        assert 0 < visible() == sum(row["first_seen"] == "2014-07-22" for row in found) < len(found)
        page.select_option("#from", "0")
        page.fill("#size", str(column(found, "size_m").max()))
        assert visible() == (column(found, "size_m") == column(found, "size_m").max()).sum()
        page.fill("#size", "")
        page.fill("#strength", found[0]["false_per_km"])
        assert visible() == sum(row["false_per_km"] == found[0]["false_per_km"] for row in found)
        page.fill("#strength", "0")
        assert visible() == 0 and not page.is_visible("#detail")


def test_decisions_by_keyboard_survive_a_reload_and_later_runs(tmp_path, listed, weeks, model):
    out = shutil.copytree(listed, tmp_path / "out")
    with opened(out / "index.html") as page:
        for key in "cnd":
            page.keyboard.press(key)
        page.reload()
        with page.expect_download() as download:
            page.press("#export", "Enter")
        download.value.save_as(out / "decisions.csv")
    assert [row["decision"] for row in rows(out / "decisions.csv")][:3] == ["confirmed", "dismissed", ""]
    command("changes", model, *weeks[:2], "--out", out)  # which finds neither
    command("changes", model, *weeks, "--out", out)
    assert [row["decision"] for row in rows(out / "changes.csv")][:3] == ["confirmed", "dismissed", ""]


def test_a_decision_holds_for_the_same_place_and_time_only(tmp_path):
    decisions = Decisions([written(tmp_path / "a.csv", HEADER + "10,20,2014-07-01,2014-07-15,Confirmed")], None)

    def on(x, before, first):
        return decisions.on([{"object_x": x, "object_y": "20", "last_unchanged": before, "first_seen": first}])[0]

    assert on("11", "2014-07-01", "2014-07-08") == "confirmed"
    assert on("15", "2014-07-01", "2014-07-15") == on("10", "2014-07-15", "2014-07-22") == ""


@pytest.mark.parametrize(
    ("row", "cause"),
    [("1,2,01/07/2014,08/07/2014,confirmed", "not a date"), ("1,2,2014-07-01,2014-07-08,ok", "neither")],
)
def test_decisions_that_cannot_be_read(tmp_path, row, cause):
    with pytest.raises(UserError, match=cause):
        Decisions([written(tmp_path / "a.csv", HEADER + row)], None)
