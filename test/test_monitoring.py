"""revisit and changes, and their pages in a real browser."""

import os
import shutil
import subprocess

import cv2
import numpy as np
import PIL.Image
import pytest
from helpers import column, command, refusal, rows, simulated

from lake_localizer import Localizer, open_survey
from lake_localizer.core.places import name_of, place_of
from lake_localizer.localization.model import Model
from lake_localizer.monitoring.registration import overlaid, register
from lake_localizer.monitoring.revisit import viewpoint
from lake_localizer.simulation.lake import CENTRE


@pytest.fixture(scope="module")
def pages(tmp_path_factory, lake, model):
    folder = tmp_path_factory.mktemp("pages")
    changed = simulated(folder / "changed", seed=3, changes=3, laps=0.85, rate=0.5)
    place = name_of(place_of(Model(model).poses[40]))
    said = command(
        "revisit", model, lake / "autumn", lake / "fast", lake / "spring", "--at", place, "--out", folder / "revisit"
    )
    command("changes", model, lake / "summer", changed, "--out", folder / "changes")
    return folder, said


def test_revisit_dates_each_survey_or_says_that_it_missed_the_place(pages):
    folder, said = pages
    assert [line[:15] for line in said.splitlines()[:3]] == ["spring: 2014-04", "autumn: 2014-10", "fast: never saw"]
    with PIL.Image.open(folder / "revisit/timelapse.gif") as film:
        assert film.n_frames == 2


def test_a_point_on_the_shore_is_shown_from_the_route(model):
    localizer = Localizer.load(model)
    x, y, _, yaw = localizer.model.poses[30]
    point = complex(x, y) + 11 * np.exp(1j * yaw)
    x, y, _, yaw = viewpoint(
        localizer, "{:.7f}, {:.7f}".format(*localizer.model.map_frame.to_degrees(point.real, point.imag))
    )
    assert abs(np.angle((point - complex(x, y)) * np.exp(-1j * yaw))) < 0.1


@pytest.mark.parametrize(("at", "cause"), [("6.2175,49.1039", "is it LAT,LON"), ("49,1039;6,2175", "give LAT,LON")])
def test_a_place_that_is_not_there(tmp_path, lake, model, at, cause):
    assert cause in refusal("revisit", model, lake / "fast", "--at", at, "--out", tmp_path / "out")


def test_registration_undoes_a_shift_and_a_scale(lake, model):
    method, frame = Localizer.load(model).method, next(open_survey(lake / "spring").frames([50]))
    pixels = frame.image.decode()
    moved = cv2.warpAffine(
        pixels, np.array([[1.1, 0, 70 - 35.2], [0, 1.1, -20 - 24]]), (704, 480), borderMode=cv2.BORDER_REFLECT
    )
    scale, shift = register(pixels, moved, method)
    assert scale == pytest.approx(1.1, abs=0.04) and shift * (704, 480) == pytest.approx([70, -20], abs=12)
    apart = [
        cv2.absdiff(image, pixels)[100:380, 100:500].mean()
        for image in (overlaid(moved, 1.1, np.array([70 / 704, -20 / 480])), moved)
    ]
    assert apart[0] < apart[1] / 4


def test_changes_ranks_what_was_added_first_and_owns_up_to_what_it_missed(pages):
    found, true = rows(pages[0] / "changes/changes.csv"), rows(pages[0] / "changed/true_changes.csv")
    assert list(found[0]) == ["rank", "score", "x", "y", "latitude", "longitude"]
    seen_from, things = (
        np.transpose(CENTRE.to_map(column(t, "latitude"), column(t, "longitude"))) for t in (found[:4], true)
    )
    added = things[[row["change"] == "added" for row in true]]
    assert (np.linalg.norm(added[:, None] - seen_from, axis=-1).min(1) < 14).all()
    compared = int((pages[0] / "changes/index.html").read_text().partition("% of the mapped route")[0][-3:])
    assert 70 < compared < 97


def test_an_unchanged_shore_has_hardly_any_findings(tmp_path, lake, model):
    command(
        "changes", model, lake / "summer", simulated(tmp_path / "same", seed=4, rate=0.5), "--out", tmp_path / "out"
    )
    assert len(rows(tmp_path / "out/changes.csv")) <= 2


def test_surveys_that_share_no_shore_give_no_findings(tmp_path, lake, model):
    elsewhere = simulated(tmp_path / "elsewhere", lake=2, laps=0.02)
    assert "Findings: 0. 0% of the mapped route" in command(
        "changes", model, lake / "fast", elsewhere, "--out", tmp_path / "out"
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize("name", ["revisit", "changes"])
def test_every_picture_loads_in_a_browser_without_a_network(tmp_path, pages, name):
    copy = shutil.copytree(pages[0] / name, tmp_path / name) / "index.html"
    probe = "<script>onload = () => document.title = [...document.images].map(i => i.naturalWidth > 0)</script>"
    copy.write_text(copy.read_text().replace("</body>", f"{probe}</body>"))
    flags = "headless disable-gpu disable-quic no-first-run disable-sync"
    flags += " disable-background-networking disable-component-update"
    flags += " no-sandbox" * (os.geteuid() == 0) + f" dump-dom user-data-dir={tmp_path / 'profile'}"
    browser = [
        "chromium",
        *(f"--{flag}" for flag in flags.split()),
        "--host-resolver-rules=MAP * ~NOTFOUND",
        copy.as_uri(),
    ]
    shown = subprocess.run(browser, capture_output=True, text=True, timeout=120, check=True).stdout
    loaded = shown.partition("<title>")[2].partition("</title>")[0].split(",")
    assert len(loaded) >= 3 and set(loaded) == {"true"}
