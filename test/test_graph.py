"""The graph of all surveys, on made-up odometry, links and sensors, so that many draws are quick."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from lake_localizer.core.pose import SECOND, wrap
from lake_localizer.localization.model import Blobs, TrainingSurvey
from lake_localizer.training.mapping.graph import relative
from lake_localizer.training.mapping.lag import find_lag
from lake_localizer.training.mapping.placement import place
from lake_localizer.training.mapping.store import LINK, NODE, Keyframes, Store
from lake_localizer.training.mapping.verdicts import judge

COUNT = 600
ANGLES = np.arange(COUNT) * 2 * np.pi / COUNT
TRUTH = np.column_stack([np.cos(ANGLES) / ANGLES[1], np.sin(ANGLES) / ANGLES[1], ANGLES])


def drift(rng, sigma, metres=40):
    return sigma * gaussian_filter1d(rng.normal(size=COUNT), metres, mode="wrap") * np.sqrt(2 * np.sqrt(np.pi) * metres)


def survey(number, rng, gps=1.5, stated=1.5, fault=0.0):
    nodes = np.zeros(COUNT, NODE)
    nodes["survey"], nodes["stamp"] = number, (number * 10**6 + 3 * np.arange(COUNT)) * SECOND
    nodes["label"][:, [0, 1, 3]] = TRUTH + np.column_stack([drift(rng, gps) + fault, drift(rng, gps), drift(rng, 0.05)])
    nodes["sigmas"], nodes["shared"][1:] = (stated, 0.07), 150
    steps = relative(TRUTH[1:], TRUTH[:-1]) + rng.normal(0, [0.01, 0.01, 0.0006], (COUNT - 1, 3))
    yaws = np.cumsum(np.append(rng.uniform(-3, 3), steps[:, 2]))
    scales = 1.1 * np.exp(np.cumsum(rng.normal(0, 0.002, COUNT - 1)))
    places = np.cumsum(np.append(0, steps[:, :2] @ (1, 1j) * np.exp(1j * yaws[:-1]) * scales))
    nodes["odometry"] = np.column_stack([places.real, places.imag, wrap(yaws)])
    zeros, blobs = np.zeros(COUNT), Blobs([b""] * COUNT)
    arrays = nodes["label"].copy(), zeros, zeros, zeros, nodes["survey"].copy(), zeros, zeros, zeros
    return Store.of(nodes, Keyframes(*arrays, blobs, np.arange(COUNT), zeros, blobs))


def mapped(seed, *kinds, wrong_links=0):
    store, rng = None, np.random.default_rng(seed)
    for number, kind in enumerate(kinds):
        new = survey(number, np.random.default_rng([seed, kind.pop("draw", number)]), **kind)
        store = store.extended(new) if store else new
    pairs = [(a * COUNT + k, b * COUNT + k) for a in range(len(kinds)) for b in range(a) for k in range(0, COUNT, 3)]
    links = np.zeros(len(pairs), LINK)
    links["query"], links["reference"] = np.reshape(pairs, (-1, 2)).T
    links["offset"], links["covariance"] = (
        rng.normal(0, [0.03, 0.03, 0.002], (len(pairs), 3)),
        np.diag([0.05, 0.05, 0.003]) ** 2,
    )
    links["reference"][:wrong_links] += 4
    placement = place(Store(store.nodes, links, store.matches, store.keyframes, store.spare))
    records = [TrainingSurvey(name=f"s{number}", spans=[], frames=0, labelled=0) for number in range(len(kinds))]
    judge(placement, records)
    keyframes = placement.store.keyframes
    offsets = keyframes.poses[:, :2] - np.tile(TRUTH[:, :2], (len(kinds), 1))
    inside = np.einsum("ni,nij,nj->n", offsets, np.linalg.inv(keyframes.covariances[:, :2, :2]), offsets) < 5.991
    return np.hypot(*offsets.T), inside, records, placement


def test_three_surveys_beat_their_mean_with_honest_covariances_and_are_all_good():
    runs = [mapped(seed, {}, {}, {}) for seed in range(10)]
    means = [
        np.hypot(*(run[3].store.nodes["label"].reshape(3, COUNT, 4).mean(0) - np.insert(TRUTH, 2, 0, 1))[:, :2].T)
        for run in runs
    ]
    assert np.median([run[0] for run in runs]) < 0.75 * np.median(means)
    assert 0.88 < np.mean([run[1] for run in runs]) < 0.999
    assert {record.verdict for run in runs for record in run[2]} == {"good"}


JUMP = 30.0 * (abs(np.arange(COUNT) - 200) < 10)


@pytest.mark.parametrize("position", [0, 3])
@pytest.mark.parametrize("fault", [12.0, np.arange(COUNT) / 6, JUMP], ids=["offset", "walk", "jump"])
def test_a_faulty_gps_is_named_and_does_no_harm_wherever_it_comes(fault, position):
    ratios = []
    for seed in range(3):
        kinds = [{"draw": draw} for draw in range(3)]
        kinds.insert(position, {"draw": 3, "fault": fault})
        errors, _, records, _ = mapped(seed, *kinds)
        assert [record.verdict == "corrected" for record in records] == [number == position for number in range(4)]
        ratios.append(np.median(errors) / np.median(mapped(seed, {}, {}, {})[0]))
    assert np.mean(ratios) < 1.15


def test_a_survey_that_declares_centimetres_gives_them_to_all():
    errors, inside, records, _ = mapped(0, {}, {"gps": 0.02, "stated": 0.02}, {})
    assert np.median(errors) < 0.08 and inside.mean() > 0.7 and {record.verdict for record in records} == {"good"}


@pytest.mark.parametrize("count", [1, 3])
def test_exact_labels_stay_exact_though_they_do_not_say_so(count):
    assert np.median(mapped(0, *({"gps": 0.0} for _ in range(count)))[0]) < 0.05


def test_two_that_disagree_are_both_named_and_the_covariance_spans_both():
    errors, inside, records, _ = mapped(0, {}, {"fault": 14.0})
    assert 5 < np.median(errors) < 9 and inside.mean() > 0.9
    assert all("nothing tells which" in record.reason for record in records)


def test_wrong_links_bend_nothing():
    assert np.abs(mapped(0, {}, {}, {}, wrong_links=8)[0] - mapped(0, {}, {}, {})[0]).max() < 0.15


def test_surveys_that_match_nothing_do_not_grow_the_map_and_the_last_gives_back_what_it_displaced():
    store = survey(0, np.random.default_rng(0), gps=0)
    for number in range(1, 8):
        before, store = store, store.extended(survey(number, np.random.default_rng(number), gps=0)).thinned(3, 1.0)
    assert 2 * COUNT < len(store.keyframes.poses) < 3.3 * COUNT and (store.keyframes.surveys == 7).sum() > 0.9 * COUNT
    assert store.without(7).keyframes.nodes.tolist() == before.keyframes.nodes.tolist()


@pytest.mark.parametrize("lag", [0.0, 8.0, -2.5])
def test_a_lag_is_found_from_the_motion(lag):
    rng, times = np.random.default_rng(0), np.arange(COUNT, dtype=float)
    yaws, along = drift(rng, 0.08, 3), 0.3 * times + drift(rng, 1.5, 20)
    labels = np.column_stack(
        [np.interp(times - lag, times, along), drift(rng, 0.3), 0 * times, np.interp(times - lag, times, yaws)]
    )
    odometry = np.column_stack([along + rng.normal(0, 0.005, COUNT), 0 * times, yaws + rng.normal(0, 0.001, COUNT)])[
        ::3
    ]
    assert find_lag(times[::3], odometry, np.ones(len(odometry), bool), times, labels, True) == pytest.approx(
        lag, abs=0.2
    )
