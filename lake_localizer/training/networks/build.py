"""Train one of the papers' networks, and write it as a model."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from accelerate import Accelerator
from onnx import numpy_helper

from lake_localizer.core.errors import UserError
from lake_localizer.core.outputs import whole_folder
from lake_localizer.core.places import place_of, steps_between
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import PoseCnn
from lake_localizer.evaluation.page import COLOURS, new_figure
from lake_localizer.geometry.gaussians import PLANAR, difference
from lake_localizer.localization.model import Manifest, Model, save_manifest
from lake_localizer.localization.networks import GRAPH
from lake_localizer.training.cache import Cache, cache_beside
from lake_localizer.training.job import Job
from lake_localizer.training.networks import selection
from lake_localizer.training.networks.export import export
from lake_localizer.training.networks.forecast import forecast
from lake_localizer.training.networks.loop import Trainer, batches, start_accelerator
from lake_localizer.training.networks.samples import Samples, Store
from lake_localizer.training.networks.tasks import PlaceTask, PoseTask, SurfTask, Task
from lake_localizer.training.views import save_route

ERROR_FRAMES = 5000


@dataclass(frozen=True)
class NetworkJob:
    task: Task
    store: Store
    samples: Samples
    held_out: Samples
    manifest: Manifest

    def key(self) -> tuple[object, ...]:
        """All that the result depends on."""
        data = [
            (each.survey.fingerprint(), rows.tobytes())
            for part in (self.samples, self.held_out)
            for _, each, rows in part.by_survey()
        ]
        training = self.manifest.settings.training
        return (
            self.task.method,
            self.task.recipe,
            training.seed,
            training.mixed_precision,
            self.samples.cameras.tobytes(),
            data,
        )


def train_network(job: Job) -> None:
    """Under torchrun, only the first process writes the model."""
    manifest, settings = job.manifest, job.manifest.settings
    accelerator = start_accelerator(settings.training)
    chosen = Samples.of(job.labelled)
    if manifest.method == "place-cnn":
        chosen = selection.balanced(chosen, settings.place_cnn.class_rule)
    chosen = chosen.at_most(settings.training.max_frames)
    samples, held_out = selection.hold_out(chosen)
    task: Task
    if manifest.method == "place-cnn":
        task = PlaceTask(settings.place_cnn, samples)
    elif manifest.method == "pose-cnn":
        task = pose_task(settings.pose_cnn, samples)
    else:
        task = SurfTask(settings.surf_cnn, samples)
    with cache_beside(job.out, remove=accelerator.is_local_main_process) as cache:
        own = NetworkJob(task, Store(chosen, task.preparation, cache), samples, held_out, manifest)
        run_job(own, job.out, cache, accelerator, job.overwrite)
    accelerator.end_training()


def pose_task(recipe: PoseCnn, samples: Samples) -> PoseTask:
    if np.isnan(samples.cameras[:, 3]).any():
        raise UserError("pose-cnn needs the camera's yaw: add the column yaw or heading, or use surf-cnn")
    if recipe.approach != "from_classifier":
        return PoseTask(recipe, samples)
    if not recipe.classifier:
        raise UserError("the approach from_classifier needs pose_cnn.classifier: a place-cnn model's folder")
    classifier = Model(recipe.classifier)
    theirs = classifier.manifest.settings.place_cnn
    if classifier.manifest.method != "place-cnn" or theirs.width != recipe.width:
        raise UserError(f"pose_cnn.classifier must be a place-cnn model of width {recipe.width:g}")
    convolutions = {name: value for name, value in weights_of(classifier).items() if name.startswith("conv")}
    # The filters were learned at the classifier's scale of input.
    return PoseTask(recipe.model_copy(update={"input_scale": theirs.input_scale}), samples, convolutions)


def weights_of(model: Model) -> dict[str, Any]:
    """A CaffeNet's parameters, which its graph holds under their own names."""
    stored = onnx.load(model.file(GRAPH)).graph.initializer
    return {tensor.name.removeprefix("network."): torch.tensor(numpy_helper.to_array(tensor)) for tensor in stored}


def run_job(job: NetworkJob, out: Path, cache: Cache, accelerator: Accelerator, overwrite: bool = False) -> None:
    task, store, training = job.task, job.store, job.manifest.settings.training
    trial = Trainer(task, training, accelerator)
    accelerator.print(forecast(trial, store, job.samples, len(job.held_out), cache.folder), flush=True)
    trial.close()
    del trial
    with accelerator.local_main_process_first():
        store.fill()
    samples, held_out = store.usable(job.samples), store.usable(job.held_out)
    if not (len(samples) and len(held_out)):
        raise UserError("too few of the images can be decoded to train on: check the surveys with inspect")
    trainer = Trainer(task, training, accelerator)
    curves = trainer.fit(store, samples, held_out, cache.path("checkpoint", *job.key()))
    if accelerator.is_main_process:
        with whole_folder(out, "model", overwrite) as folder:
            examples = [inputs.numpy() for inputs in batches(task, store, held_out.at_most(3), 1)]
            export(task.exported(trainer.finished_network()), examples, folder / GRAPH)
            judged = held_out.at_most(ERROR_FRAMES)
            _save_errors(folder, job, task.poses(trainer.predict(store, judged)), judged)
            _save_curves(folder, curves)
            save_route(folder, job.samples.labelled[: len(job.manifest.surveys)], job.manifest.spacing)
            save_manifest(folder, job.manifest)
    trainer.close()
    accelerator.wait_for_everyone()


def _save_errors(folder: Path, job: NetworkJob, poses: Array, held_out: Samples) -> None:
    errors = difference(poses, held_out.cameras)
    distances = np.linalg.norm(errors[:, : 3 if isinstance(job.task, SurfTask) else 2], axis=1)
    figures = job.manifest.figures = {"held_out_median_m": float(np.median(distances))}
    # The errors have heavy tails, so the ellipse is the one that holds 90% of them. Stretches of a survey that
    # was trained on are easier than another day.
    widen = 1.0 if set(held_out.surveys).isdisjoint(job.samples.surveys) else 1.5
    sigmas = widen * np.quantile(abs(errors[:, PLANAR]), 0.9, axis=0) / 1.645 + 0.02
    np.save(folder / "error_covariance.npy", np.diag(sigmas**2))
    if isinstance(job.task, PlaceTask):
        np.save(folder / "places.npy", job.task.classes)
        figures["classes"] = len(job.task.classes)
        figures["route_coverage"] = selection.coverage(
            job.task.classes, job.samples.labelled[: len(job.manifest.surveys)], job.manifest.spacing
        )
        figures["held_out_within_one_class"] = float(
            np.mean(steps_between(place_of(poses), place_of(held_out.cameras)) <= 1)
        )


def _save_curves(folder: Path, curves: Array) -> None:
    np.savetxt(folder / "loss.csv", curves, "%.8g", ",", header="step,training,held_out", comments="")
    figure, (panel,) = new_figure(size=(6, 3.5))
    for column, name in ((1, "training"), (2, "held out")):
        panel.plot(curves[:, 0], curves[:, column], color=COLOURS[column - 1], label=name)
    panel.set(xlabel="step", ylabel="loss", yscale="log")
    panel.legend(frameon=False)
    figure.savefig(folder / "loss.pdf")
