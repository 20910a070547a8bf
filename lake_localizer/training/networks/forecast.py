"""Say what a training will cost before it starts, and refuse what will not fit."""

import shutil
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from time import perf_counter

import numpy as np

from lake_localizer.core.errors import Unusable, UserError
from lake_localizer.core.pose import Array
from lake_localizer.training.networks.loop import CURVE_POINTS, VALIDATION_FRAMES, Trainer
from lake_localizer.training.networks.samples import Samples, Store

COPIES_OF_THE_WEIGHTS = 7  # two checkpoints with the optimizer's two moments, and the model


def forecast(trial: Trainer, store: Store, samples: Samples, held_out: int, folder: Path) -> str:
    """`trial` takes a few steps on made-up input, so it is of no use afterwards."""
    task, missing = trial.task, store.missing()
    weights = sum(parameter.numel() for parameter in trial.network.parameters())
    needed = missing * store.preparation.bytes + COPIES_OF_THE_WEIGHTS * 4 * weights
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    if needed > (free := shutil.disk_usage(existing).free):
        cure = "free some, choose another --out, or lower training.max_frames"
        raise UserError(
            f"training needs {needed / 1e9:,.1f} GB of disk, and {existing} has {free / 1e9:,.1f} GB: {cure}"
        )

    first = samples.labelled[samples.surveys[0]]
    frames, started = list(first.frames(np.arange(len(first.numbers))[:3])), perf_counter()
    for frame in frames:
        with suppress(Unusable):
            store.preparation.apply(frame.image)
    preparing = (perf_counter() - started) / len(frames) * missing
    count, rng = max(2, task.recipe.batch_size // trial.processes), np.random.default_rng(0)
    prepared: Array = rng.integers(255, size=(count, *store.preparation.shape)).astype(store.preparation.dtype)
    targets, seconds = task.targets(samples.cameras[rng.integers(len(samples), size=count)]), []
    for _ in range(4):
        started = perf_counter()
        float(trial.step(0, task.inputs(prepared, rng), targets))
        seconds.append(perf_counter() - started)
    validating = min(CURVE_POINTS, task.recipe.iterations) * min(held_out, VALIDATION_FRAMES) / count / 3
    total = timedelta(seconds=round(preparing + min(seconds) * (task.recipe.iterations + validating)))
    what = f"{weights / 1e6:.1f} million parameters, {len(samples):,} frames, {task.recipe.iterations:,} steps"
    return f"{task.method}: {what}. This takes about {total} (h:mm:ss) and {needed / 1e9:,.2f} GB of disk."
