"""What the benchmarks share: simulated inputs that are made once, and commands run as a user runs them."""

import os
import subprocess
import sys
import time
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as the command and the nodes do

ROOT = Path(__file__).parents[1]
QUICK = ROOT / "config/quick.yaml"
COMMAND = str(Path(sys.executable).with_name("lake-localizer"))
SEEN_SEASONS = ("spring", "summer", "autumn")
UNTUNED_LAKE = 3


def run(*words: object, succeeds: bool = True) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [COMMAND, *map(str, words)], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    )
    said = process.stderr.read()
    _, status, usage = os.wait4(process.pid, 0)
    if (status == 0) != succeeds:
        sys.exit(f"lake-localizer {words[0]} ended unexpectedly:\n{said}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def simulated(path: Path, **options: object) -> Path:
    if not path.exists():
        run("simulate", path, *(f"--{name.replace('_', '-')}={value}" for name, value in options.items()))
    return path


def trained(path: Path, *words: object) -> Path:
    if not path.exists():
        run("train", *words, "--out", path)
    return path


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells: str) -> None:
    row(*cells)
    row(*["---"] * len(cells))


class Inputs:
    """The surveys and models that the speed benchmarks use, under one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()

    def survey(self, name: str, length: int, **options: object) -> Path:
        return simulated(self.folder / f"{length}/{name}", lake=UNTUNED_LAKE, length=length, **options)

    def seen(self, length: int = 1000) -> list[Path]:
        return [self.survey(season, length, season=season, rate=0.34) for season in SEEN_SEASONS]

    def model(self, length: int = 1000) -> Path:
        return trained(self.folder / f"{length}/model", *self.seen(length))

    def half_in_winter(self, length: int) -> Path:
        """A model that has also seen half of the shore in winter."""
        half = self.survey("half", length, season="winter", rate=0.34, laps=0.5)
        return trained(self.folder / f"{length}/half_model", *self.seen(length), half)

    def lap(self, season: str, length: int) -> Path:
        """At 1 Hz, on a day that no model has seen."""
        return self.survey(f"{season}_lap", length, season=season, seed=7)

    def short(self, length: int = 1000) -> Path:
        """Five minutes of winter at 1 Hz."""
        return self.survey("short", length, season="winter", seed=7, laps=90 / length)

    def fast(self) -> Path:
        """A minute of winter at 10 Hz."""
        return self.survey("fast", 300, season="winter", seed=8, laps=0.075, rate=10)

    def long(self) -> Path:
        """40,000 frames of winter at 10 Hz."""
        return self.survey("long", 1000, season="winter", seed=8, laps=1.281, rate=10)
