"""The speed table of docs/figures.md: python benchmarks/speed.py WORK [PART...]

Run it on an idle machine. The first run simulates its inputs, which takes about 40 minutes and 6 GB.
"""

import argparse
import os
import shutil
import sys
import time
import timeit
from collections import deque
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from unittest.mock import Mock

import av
import numpy as np
from common import ROOT, SEEN_SEASONS, Inputs, heading, row, run, simulated, trained
from rosbags.highlevel import AnyReader

from lake_localizer import Localizer, open_survey


def frame_times(model: Path, survey: Path) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's milliseconds from JPEG to estimate, and whether it was tracking."""
    localizer = Localizer.load(model)
    estimates = [localizer.update(frame) for frame in open_survey(survey).frames()]
    return np.array([1000 * each.seconds for each in estimates]), np.array([bool(each.pose) for each in estimates])


def encoder_share(model: Path, survey: Path) -> float:
    """Runs of the encoder a frame. It is what takes longer on a CPU without VNNI."""
    localizer = Localizer.load(model)
    encoder = localizer.method.encoder = Mock(wraps=localizer.method.encoder)
    frames = len([localizer.update(each) for each in open_survey(survey).frames()])
    return encoder.call_count / frames


def frame(inputs: Inputs) -> None:
    cases = {
        "A mapped season": (inputs.model(300), inputs.lap("summer", 300)),
        "A season that is mapped on half of the shore": (inputs.half_in_winter(300), inputs.lap("winter", 300)),
        "An unseen winter": (inputs.model(300), inputs.lap("winter", 300)),
    }
    seconds = {title: run("localize", *case, "--out", inputs.folder / "out.csv")[0] for title, case in cases.items()}
    from peer import peer_ms  # only now, since a boat's process holds no torch

    in_torch, in_int8 = peer_ms(inputs.folder)
    row("The peer", f"{in_torch:.0f} ms in torch, {in_int8:.0f} ms under ONNX Runtime with int8")
    for title, (model, survey) in cases.items():
        each = 1000 * seconds[title] / open_survey(survey).frame_count
        ratios = f"1/{in_torch / each:.0f} of the peer, 1/{in_int8 / each:.1f} of its int8"
        row(title, f"{each:.1f} ms a frame: {ratios}; {encoder_share(model, survey):.2f} encoder runs a frame")


def scale(inputs: Inputs) -> None:
    far = inputs.survey("summer", 10_000, rate=0.34)
    again = [inputs.survey(f"again{n}", 1000, season=SEEN_SEASONS[n % 3], seed=n, rate=0.34) for n in range(1, 28)]
    unmapped = simulated(inputs.folder / "unmapped", lake=1, season="winter", laps=0.1)
    if not (crowded := inputs.folder / "1000/crowded").exists():
        run("train", *again, "--add", "--out", shutil.copytree(inputs.model(), crowded))
    for title, model, survey in (
        ("1 km, 3 surveys", inputs.model(), inputs.short()),
        ("1 km, 30 surveys", crowded, inputs.short()),
        ("10 km, 1 survey", trained(inputs.folder / "10000/model", far), inputs.short(10_000)),
    ):
        times, tracked = frame_times(model, survey)
        tracking, lost = times[tracked].mean(), frame_times(model, unmapped)[0].mean()
        size = sum(path.stat().st_size for path in model.iterdir()) / 1e6
        row(
            title,
            f"{tracking:.1f} ms tracking, {lost:.0f} ms on a shore that is not in the map; "
            f"{len(np.load(model / 'poses.npy')):,} keyframes, {size:.0f} MB",
        )


def offline(inputs: Inputs) -> None:
    for survey in (inputs.short(), inputs.long()):
        opened, out = open_survey(survey), inputs.folder / "out"
        for words in (
            ("localize", inputs.model(), survey, "--out", f"{out}.csv"),
            ("localize", inputs.model(), survey, "--out", f"{out}.csv", "--smooth"),
            ("evaluate", inputs.model(), "--survey", survey, "--out", out),
        ):
            seconds, memory = run(*words)
            row(
                f"`{words[0]}{' --smooth' * ('--smooth' in words)}`, {opened.frame_count:,} frames",
                f"{seconds:.0f} s, {opened.duration_s / seconds:.0f} times real time; {memory:.0f} MB",
            )


def train(inputs: Inputs) -> None:
    for title, words in (
        ("`train`, three surveys of 300 m", (*inputs.seen(300), "--overwrite")),
        ("`train`, three surveys of 1 km", (*inputs.seen(), "--overwrite")),
        ("`train --add`, the 40,000-frame survey", (inputs.long(), "--add")),
    ):
        row(title, "{:.0f} s; {:.0f} MB".format(*run("train", *words, "--out", inputs.folder / "timed")))


def from_disk(bag: Path, read: Callable[[], object]) -> float:
    """Seconds, with the file out of the page cache."""
    with bag.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    started = time.perf_counter()
    read()
    return time.perf_counter() - started


def start(inputs: Inputs) -> None:
    def read_bytes() -> None:
        with bag.open("rb") as file:
            while file.read(2**20):
                pass

    def read_messages() -> None:
        with AnyReader([survey]) as reader:
            for connection, _, data in reader.messages():
                reader.deserialize(data, connection.msgtype)

    for survey in (inputs.short(), inputs.long()):
        bag = survey / "survey.mcap"
        ours, bare, peer = (
            from_disk(bag, read) for read in (partial(run, "inspect", survey), read_bytes, read_messages)
        )
        row(
            f"`inspect`, {bag.stat().st_size / 1e9:.2f} GB from disk",
            f"{ours:.1f} s; its bytes alone take {bare:.1f} s, and its messages through rosbags {peer:.1f} s",
        )
    helping, erring = (
        min(run(*words, succeeds=len(words) == 1)[0] for _ in range(5))
        for words in (["--help"], ["inspect", "nowhere"])
    )
    row("`--help`; a wrong path", f"{helping:.2f} s; {erring:.2f} s")


def step(inputs: Inputs) -> None:
    import torch
    from peer import median_ms

    from lake_localizer.core.settings import Settings
    from lake_localizer.training.cache import Cache
    from lake_localizer.training.networks import caffenet, loop, samples, tasks
    from lake_localizer.training.train import start_model

    settings = Settings()
    frames = samples.Samples.of(start_model(list(map(open_survey, inputs.seen(300))), settings, "place-cnn")[0])
    task = tasks.PlaceTask(settings.place_cnn, frames)
    store, targets = (
        samples.Store(frames, task.preparation, Cache(inputs.folder / "cache")),
        task.targets(frames.cameras),
    )
    store.fill()
    trainer = loop.Trainer(task, settings.training, loop.start_accelerator(settings.training))
    plain = caffenet.CaffeNet(settings.place_cnn, len(task.classes), caffenet.CAFFE_WEIGHTS)
    plain.norm1 = plain.norm2 = torch.nn.LocalResponseNorm(5)
    optimizer = torch.optim.SGD(plain.parameters(), 0.001, momentum=0.9, weight_decay=5e-4)

    def plain_step() -> None:
        pixels, wanted = map(torch.from_numpy, trainer.batch(0, store, frames, targets))
        task.loss(plain(pixels.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1)), wanted).backward()
        optimizer.step()
        optimizer.zero_grad()

    ours, theirs = median_ms(lambda: trainer.step(0, *trainer.batch(0, store, frames, targets))), median_ms(plain_step)
    row(
        "A full-size CaffeNet step, loading included",
        f"{ours:.0f} ms, {theirs / ours:.1f} times as fast as plain float32 torch",
    )


def papers(inputs: Inputs) -> None:
    from peer import median_ms

    for method in ("place-cnn", "pose-cnn", "surf-cnn"):
        model = trained(inputs.folder / method, inputs.seen(300)[0], "--method", method, "--iterations", 2)
        localizer, whole, bare = Localizer.load(model), [], []
        for each in open_survey(inputs.short(300)).frames(range(60)):
            bare.append(median_ms(partial(lambda m, f: m.graph(m.prepare(f)), localizer.method, each), 1))
            whole.append(1000 * localizer.update(each).seconds)
        row(
            f"`{method}`, full size",
            f"{np.median(whole):.1f} ms a frame; its features and graph alone {np.median(bare):.1f} ms",
        )


def video(inputs: Inputs) -> None:
    sys.path.append(str(ROOT / "test"))
    from footage import write_video

    def bare(path: Path) -> None:
        with av.open(str(path)) as container:
            container.streams.video[0].codec_context.thread_type = "AUTO"
            deque(container.decode(video=0), 0)

    for size in ((704, 480), (1920, 1080)):
        if not (path := inputs.folder / f"{size[1]}.mp4").exists():
            frames = open_survey(inputs.short(300)).frames()
            write_video(path, ((number / 30, each.image.decode(size)) for number, each in enumerate(frames)))
        reads = partial(bare, path), lambda path=path: deque(open_survey(path).frames(), 0)
        theirs, ours = (min(timeit.repeat(read, number=1, repeat=5)) for read in reads)
        row(f"Reading a video of {size[0]} × {size[1]}", f"{ours / theirs:.2f} times as long as PyAV's decoding alone")


def nodes(inputs: Inputs) -> None:
    import live

    live.latency(inputs)
    live.load(inputs)


def soak(inputs: Inputs) -> None:
    import live

    live.soak(inputs)


PARTS = {part.__name__: part for part in (frame, nodes, offline, train, scale, start, step, papers, video, soak)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path, help="where inputs are kept between runs")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    arguments = parser.parse_args()
    heading("What", "Measured")
    for name in arguments.parts or PARTS:
        # A process each: a command's peak memory would count that of a parent that had loaded torch.
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            process.submit(PARTS[name], Inputs(arguments.work)).result()
