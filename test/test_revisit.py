"""revisit, its files of sites, and the views that it shares with changes."""

import json
import os
import shutil

import cv2
import numpy as np
import PIL.Image
import pytest
from browser import fits_its_width, opened
from helpers import column, command, refusal, rows, simulated, written

from lake_localizer import Localizer, open_survey
from lake_localizer.core.errors import UserError
from lake_localizer.core.geo import MapFrame
from lake_localizer.core.places import name_of, place_of
from lake_localizer.core.pose import moved
from lake_localizer.localization.model import Model
from lake_localizer.monitoring import series
from lake_localizer.monitoring.registration import overlaid, register
from lake_localizer.monitoring.sites import read_sites, site_at
from lake_localizer.monitoring.visits import greenness, viewpoint

FRAME = MapFrame(49.1, 6.2)
NAMES = ("=1+1 <b>jetty</b>", "#2 Épicéa")


@pytest.fixture(scope="module")
def visited(tmp_path_factory, lake, model):
    folder, known = tmp_path_factory.mktemp("visited"), Model(model)
    shore = moved(known.poses[[40, 60]], (11, 0, 0))
    lines = [
        "{},{:.7f},{:.7f}".format(name, *known.map_frame.to_degrees(*at[:2]))
        for name, at in zip(NAMES, shore, strict=True)
    ]
    sites = written(folder / "sites.csv", "\n".join(["name,latitude,longitude", *lines]))
    command(
        "revisit", model, lake / "autumn", lake / "summer", lake / "fast", "--sites", sites, "--out", folder / "out"
    )
    return folder / "out"


def test_revisit_dates_each_survey_or_says_that_it_missed_the_place(tmp_path, lake, model):
    place = name_of(place_of(Model(model).poses[40]))
    said = command("revisit", model, lake / "autumn", lake / "fast", lake / "summer", "--at", place, "--out", tmp_path)
    assert [line[:15] for line in said.splitlines()[:3]] == ["summer: 2014-07", "autumn: 2014-10", "fast: never saw"]
    with PIL.Image.open(tmp_path / "timelapse.gif") as film:
        assert film.n_frames == 2 and (tmp_path / "002.jpg").is_file()


def test_each_site_has_aligned_pictures_and_is_greener_in_summer(visited):
    table = rows(visited / "visits.csv")
    assert [(row["site"], row["survey"]) for row in table] == [
        (site, survey) for site in (f"'{NAMES[0]}", NAMES[1]) for survey in ("summer", "autumn", "fast")
    ]
    summer, autumn, unseen = column(table, "greenness").reshape(2, 3).T
    assert (summer > autumn + 0.01).all() and np.isnan(unseen).all()
    for pair in (table[:2], table[3:5]):
        # By their edges, since the leaves change colour.
        first, second = (
            cv2.morphologyEx(cv2.imread(str(visited / row["image"]), 0), cv2.MORPH_GRADIENT, np.ones((3, 3)))
            for row in pair
        )
        best = cv2.minMaxLoc(cv2.matchTemplate(second, first[100:380, 200:500], cv2.TM_CCOEFF_NORMED))[3]
        across, down = np.subtract(best, (200, 100))
        assert abs(across) < 8 and abs(down) < 28  # the water level, which the map lacks, differs by up to 0.45 m


def test_the_page_of_sites_shows_its_pictures_and_names_on_a_phone(visited):
    with opened(visited / "index.html", viewport={"width": 360, "height": 5000}) as page:
        assert tuple(page.locator("h2").all_inner_texts()) == NAMES
        page.wait_for_function("[...document.querySelectorAll('figure img')].filter(i => i.naturalWidth).length == 4")
        assert fits_its_width(page)


def test_greenness_is_the_green_chromatic_coordinate_of_what_was_shown():
    pixels, shown = np.full((10, 10, 3), (20, 120, 60), np.uint8), np.ones((10, 10), bool)
    pixels[0], shown[0] = 255, False
    assert greenness(pixels, shown) == pytest.approx(0.6)
    assert np.isnan(greenness(pixels, shown & (np.arange(10) < 5)))


def test_a_point_on_the_shore_is_shown_from_the_route(model):
    known = Model(model)
    point = moved(known.poses[30], (11, 0, 0))
    site = site_at("{:.7f}, {:.7f}".format(*known.map_frame.to_degrees(*point[:2])), known.map_frame)
    x, y, _, yaw = known.poses[viewpoint(known, site)]
    assert abs(np.angle((complex(*point[:2]) - complex(x, y)) * np.exp(-1j * yaw))) < 0.1


@pytest.mark.parametrize(("at", "cause"), [("6.2175,49.1039", "is it LAT,LON"), ("49,1039;6,2175", "give LAT,LON")])
def test_a_place_that_is_not_there(tmp_path, lake, model, at, cause):
    assert cause in refusal("revisit", model, lake / "fast", "--at", at, "--out", tmp_path / "out")


def point(coordinates, kind="Point"):
    feature = {"geometry": {"type": kind, "coordinates": coordinates}, "properties": {"Name": "Old, oak"}}
    return json.dumps({"type": "FeatureCollection", "features": [feature]})


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'name,latitude,longitude\n"Old, oak",49.1,6.2\n'),
        ("a.csv", "\ufeffLon;Lat;Name;Note\r\n6,2;49,1;Old, oak;\r\n;;;\r\n"),
        ("a.geojson", "\ufeff" + point([6.2, 49.1, 200])),
    ],
)
def test_sites_as_people_save_them(tmp_path, name, text):
    ((name, target),) = read_sites(written(tmp_path / name, text), FRAME)
    assert name == "Old, oak" and target[:2] == pytest.approx([0, 0], abs=1e-3)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "name,x,y\noak,1,2", "needs the columns name, latitude and longitude"),
        ("a.csv", "name,latitude,longitude\noak,49.1,", "line 2: the site has no"),
        ("a.csv", "name,latitude,longitude\n", "has 0 sites"),
        ("a.geojson", point([[6.2, 49.1], [6.3, 49.1]], "LineString"), "not a point"),
        ("a.geojson", point([296_900, 5_442_000]), "WGS 84"),
        ("a.geojson", "[1, 2", "is not GeoJSON"),
    ],
)
def test_sites_that_cannot_be_read(tmp_path, name, text, cause):
    with pytest.raises(UserError, match=cause):
        read_sites(written(tmp_path / name, text), FRAME)


def test_registration_undoes_a_shift_and_a_scale(lake, model):
    method, frame = Localizer.load(model).method, next(open_survey(lake / "spring").frames([50]))
    pixels = frame.image.decode()
    shifted = cv2.warpAffine(
        pixels, np.array([[1.1, 0, 70 - 35.2], [0, 1.1, -20 - 24]]), (704, 480), borderMode=cv2.BORDER_REFLECT
    )
    scale, shift = register(pixels, shifted, method)
    assert scale == pytest.approx(1.1, abs=0.04) and shift * (704, 480) == pytest.approx([70, -20], abs=12)
    apart = [
        cv2.absdiff(image, pixels)[100:380, 100:500].mean()
        for image in (overlaid(shifted, 1.1, np.array([70 / 704, -20 / 480])), shifted)
    ]
    assert apart[0] < apart[1] / 4


def test_a_survey_is_worked_on_once_moves_with_the_map_and_is_never_stale(tmp_path, model, monkeypatch):
    worked, find_views = [], series.find_views
    monkeypatch.setattr(series, "find_views", lambda *given: worked.append(1) or find_views(*given))
    monkeypatch.setenv("LAKE_LOCALIZER_CACHE", str(tmp_path / "cache"))
    survey, copy = simulated(tmp_path / "week", seed=5, laps=0.2, rate=0.5), shutil.copytree(model, tmp_path / "model")

    def views():
        return series.series_of(Localizer.load(copy), [open_survey(survey)])[0]

    first = views()
    assert sum(file.stat().st_size for file in (tmp_path / "cache").rglob("*")) < 50_000 * len(first.stamps) + 250_000
    command("train", "--out", copy, "--remove", "autumn")
    carried = views()
    afresh = find_views(Localizer.load(copy), open_survey(survey))
    mine, theirs = (
        [np.interp(first.stamps[2:-2], each.stamps, x) for x in each.cameras.T[:2]] for each in (carried, afresh)
    )
    assert len(worked) == 1 and np.median(np.hypot(*np.subtract(mine, theirs))) < 0.2
    assert np.median(np.hypot(*(carried.cameras - first.cameras).T[:2])) > 0.4

    # Other bytes under the same name, size and time of modification.
    bag = next(survey.glob("*.mcap"))
    stat = bag.stat()
    bag.write_bytes(bag.read_bytes())
    os.utime(bag, ns=(stat.st_atime_ns, stat.st_mtime_ns))
    views()
    assert len(worked) == 2
