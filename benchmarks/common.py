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

    def seen(self, length: int = 1000) -> list[Path]:
        return [simulated(self.folder / f"{length}/{s}", season=s, length=length, rate=0.34) for s in SEEN_SEASONS]

    def model(self, length: int = 1000) -> Path:
        return trained(self.folder / f"{length}/model", *self.seen(length))

    def short(self, length: int = 1000) -> Path:
        """Five minutes of winter at 1 Hz, so that every frame runs the encoder."""
        return simulated(self.folder / f"{length}/short", season="winter", seed=7, length=length, laps=90 / length)

    def long(self) -> Path:
        """40,000 frames of winter at 10 Hz."""
        return simulated(self.folder / "1000/long", season="winter", seed=8, length=1000, laps=1.281, rate=10)
