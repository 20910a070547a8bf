import csv
import json
import subprocess
import sys

import numpy as np

from lake_localizer.core.settings import Settings
from lake_localizer.simulation.recording import Scenario, simulate

COMMAND = [sys.executable, "-m", "lake_localizer"]


def simulated(path, **scenario):
    simulate(path, Scenario(**{"length": 200} | scenario), Settings())
    return path


def command(*words, **options):
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def refusal(*words, lines=1, **options):
    """The error of a command that must fail cleanly."""
    done = subprocess.run([*COMMAND, *map(str, words)], capture_output=True, text=True, check=False, **options)
    said = [line for line in done.stderr.splitlines() if not line.endswith(" ...")]
    assert done.returncode in (1, 2) and len(said) == lines and said[0].startswith("error: "), done.stderr
    return "\n".join(said)


def rows(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def column(table, name):
    return np.array([float(row[name] or "nan") for row in table])


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


def written(path, text):
    path.write_text(text)
    return path
