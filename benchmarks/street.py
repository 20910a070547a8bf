"""A real drive, beside SIFT and PnP: python benchmarks/street.py WORK --data DATA

The even frames of the first 600 are the map, with their true poses. The peer is also given the full rotation of each,
and the three keyframes that are truly nearest to each query, so it has no place to find.
"""

import argparse
import csv
import json
import shutil
import time
from pathlib import Path

import cv2
import numpy as np
from common import heading, row, trained

from lake_localizer import Localizer, open_survey
from lake_localizer.core.settings import Settings

MATRIX = np.array([[359.428, 0, 303.346], [0, 359.428, 92.358], [0, 0, 1]])
MAPPED = range(0, 600, 2)
QUERIES = {
    "Between the keyframes": range(1, 600, 2),
    "A second pass, 150 s later": range(1568, 1636),
    "A street that is not in the map": range(700, 1000),
}


def survey(folder: Path, data: Path, poses: dict[int, np.ndarray], frames: range, with_poses: bool) -> Path:
    if folder.exists():
        return folder
    folder.mkdir(parents=True)
    with (folder / "poses.csv").open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["image", "time", "x", "y", "z", "yaw"][: 6 if with_poses else 2])
        for frame in frames:
            shutil.copy(data / f"images/{frame:06d}.jpg", folder)
            (right, down, forward), yaw = poses[frame][:, 3], np.arctan2(poses[frame][2, 2], poses[frame][0, 2])
            table.writerow([f"{frame:06d}.jpg", frame / 10, right, forward, -down, yaw][: 6 if with_poses else 2])
    return folder


class Peer:
    def __init__(self, data: Path, poses: dict[int, np.ndarray]) -> None:
        self._data, self._poses, self._sift, self._matcher = data, poses, cv2.SIFT_create(), cv2.BFMatcher()
        features = {frame: self._features(frame) for frame in MAPPED}
        self._points = {frame: self._triangulated(frame, features) for frame in MAPPED}

    def _features(self, frame: int) -> tuple[np.ndarray, np.ndarray]:
        corners, descriptors = self._sift.detectAndCompute(
            cv2.imread(str(self._data / f"images/{frame:06d}.jpg"), 0), None
        )
        return cv2.KeyPoint_convert(corners), descriptors

    def _pairs(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        found = self._matcher.knnMatch(first, second, 2) if min(len(first), len(second)) > 1 else []
        return (
            np.array([(a.queryIdx, a.trainIdx) for a, b in found if a.distance < 0.8 * b.distance], int)
            .reshape(-1, 2)
            .T
        )

    def _triangulated(self, frame: int, features: dict) -> tuple[np.ndarray, np.ndarray]:
        other = frame + 2 if frame + 2 in features else frame - 2
        own, theirs = self._pairs(features[frame][1], features[other][1])
        pixels = features[frame][0][own].T, features[other][0][theirs].T
        cameras = [MATRIX @ np.linalg.inv(np.vstack([self._poses[each], (0, 0, 0, 1)]))[:3] for each in (frame, other)]
        points = cv2.triangulatePoints(*cameras, *(each.astype(float) for each in pixels))
        points /= points[3]
        good = np.ones(len(own), bool)
        for camera, seen in zip(cameras, pixels, strict=True):
            imaged = camera @ points
            good &= (imaged[2] > 0) & (imaged[2] < 80) & (np.hypot(*(imaged[:2] / imaged[2] - seen)) < 1)
        return points[:3, good].T, features[frame][1][own[good]]

    def position(self, frame: int) -> np.ndarray:
        (pixels, descriptors), points, seen = self._features(frame), [], []
        for near in sorted(MAPPED, key=lambda each: np.linalg.norm(self._poses[each][:, 3] - self._poses[frame][:, 3]))[
            :3
        ]:
            theirs, own = self._pairs(self._points[near][1], descriptors)
            points += self._points[near][0][theirs].tolist()
            seen += pixels[own].tolist()
        if len(points) < 20:
            return np.full(2, np.nan)
        _, turn, shift, inliers = cv2.solvePnPRansac(
            np.array(points), np.array(seen), MATRIX, None, reprojectionError=1.5
        )
        return (
            (-cv2.Rodrigues(turn)[0].T @ shift)[[0, 2], 0]
            if inliers is not None and len(inliers) >= 20
            else np.full(2, np.nan)
        )


def cell(errors: np.ndarray, seconds: list[float]) -> str:
    found = errors[np.isfinite(errors)]
    accuracy = f"{np.median(found):.3f} m, {len(found) / len(errors):.0%} placed" if len(found) else "none placed"
    return f"{accuracy}, {(found > 5).sum()} over 5 m off; {1000 * np.median(seconds):.0f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where surveys and models are kept between runs")
    parser.add_argument("--data", type=Path, required=True, help="the public sets")
    work, data = (arguments := parser.parse_args()).work, arguments.data / "kitti"
    poses = {int(line[0]): line[1:].reshape(3, 4) for line in np.loadtxt(data / "poses.txt")}
    mapped = survey(work / "street/map", data, poses, MAPPED, with_poses=True)
    lens = {"image_width": 620, "image_height": 188, "camera_matrix": {"data": MATRIX.ravel().tolist()}}
    lens |= {"distortion_model": "plumb_bob", "distortion_coefficients": {"data": [0] * 5}}
    (work / "street/lens.yaml").write_text(json.dumps(lens))
    (config := work / "street/calibrated.yaml").write_text("camera: {calibration: lens.yaml}")
    models = trained(work / "street/model", mapped, "--config", config), trained(work / "street/uncalibrated", mapped)
    peer = Peer(data, poses)
    heading("", "keyframes", "keyframes, with no calibration", "SIFT and PnP")
    for number, (title, frames) in enumerate(QUERIES.items()):
        path, cells = survey(work / f"street/queries{number}", data, poses, frames, with_poses=False), []
        truth = np.array([poses[frame][[0, 2], 3] for frame in frames])
        for localizer in map(Localizer.load, models):
            estimates = [localizer.update(frame) for frame in open_survey(path, Settings()).frames()]
            found = np.array([each.pose[:2] if each.pose else (np.nan, np.nan) for each in estimates])
            cells.append(cell(np.hypot(*(found - truth).T), [each.seconds for each in estimates]))
        times, found = [time.perf_counter()], []
        for frame in frames:
            found.append(peer.position(frame))
            times.append(time.perf_counter())
        row(title, *cells, cell(np.hypot(*(found - truth).T), np.diff(times).tolist()))


if __name__ == "__main__":
    main()
