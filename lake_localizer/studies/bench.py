"""What all studies share: their frames, and networks that are trained once and then reused."""

from pathlib import Path

import numpy as np

from lake_localizer.core.errors import UserError
from lake_localizer.core.pose import Array
from lake_localizer.core.settings import Runtime, Settings
from lake_localizer.localization.model import Model
from lake_localizer.localization.networks import GRAPH
from lake_localizer.localization.sessions import Graph
from lake_localizer.surveys.formats import open_survey
from lake_localizer.training.cache import Cache
from lake_localizer.training.labels import read_labels, set_view
from lake_localizer.training.networks import selection
from lake_localizer.training.networks.build import NetworkJob, run_job
from lake_localizer.training.networks.loop import batches, start_accelerator
from lake_localizer.training.networks.samples import Samples, Store
from lake_localizer.training.networks.tasks import PlaceTask, Task
from lake_localizer.training.train import start_model

RANDOM_TEST_FRAMES = 5000
RANDOM, HELD_OUT = "random frames", "held-out survey"


class Bench:
    def __init__(self, paths: list[Path], test: Path | None, settings: Settings, networks: Path, cache: Cache) -> None:
        if test is None and (paths[-1] / "TestSplit.txt").exists():
            test = paths[-1]
        elif test is None and len(paths) > 1:
            *paths, test = paths
        elif test and any(test.samefile(path) for path in paths) and not (test / "TestSplit.txt").exists():
            raise UserError(f"{test} cannot be both trained on and held out: name it only after --test")
        self.trained_on, self._manifest = start_model(
            [open_survey(path, settings, True) for path in paths], settings, ""
        )
        self.settings, self._networks, self._cache = self._manifest.settings, networks, cache
        tested = read_labels([open_survey(test, settings)], self.settings)[0] if test else []
        set_view(tested, self._manifest.view)
        everything = Samples.of(self.trained_on + tested)
        self.frames = everything.take(everything.surveys < len(paths))
        self.held_out = everything.take(everything.surveys == len(paths))
        self.accelerator = start_accelerator(settings.training)
        self._given: Model | None = None
        self._no_overlap = False

    def describe(self) -> str:
        names = ", ".join(each.survey.name for each in self.trained_on)
        tested = self.frames.labelled[-1].survey
        held = (
            f"Held out: {tested.name}{', its test split' * (tested.format == '7-Scenes')}."
            if len(self.held_out)
            else "No survey is held out."
        )
        held += " None of its frames is in a kept class." * self._no_overlap
        simulated = " These surveys are simulated." if any(each.survey.simulated for each in self.trained_on) else ""
        return f"Trained on {names}. {held}{simulated}"

    def balanced(self) -> tuple[Samples, dict[str, Samples]]:
        """The paper's image set: its training frames, and the test frames of each protocol, all in kept classes."""
        kept = selection.balanced(self.frames, "paper").at_most(self.settings.training.max_frames + RANDOM_TEST_FRAMES)
        if len(kept) < 20:
            raise UserError(f"the paper's class rule keeps only {len(kept)} frames: give more or longer surveys")
        order = np.random.default_rng(self.settings.training.seed).permutation(len(kept))
        drawn, rest = (np.sort(part) for part in np.split(order, [min(RANDOM_TEST_FRAMES, len(kept) // 5)]))
        samples = kept.take(rest)
        tests = {RANDOM: kept.take(drawn), HELD_OUT: self.held_out}
        classes = selection.classes_of(samples)
        tests = {name: test.take(selection.class_index(classes, test.cameras) >= 0) for name, test in tests.items()}
        self._no_overlap = len(self.held_out) > 0 and not len(tests[HELD_OUT])
        return samples, {name: test for name, test in tests.items() if len(test)}

    def coverage(self, classes: Array) -> float:
        return selection.coverage(classes, self.trained_on, self._manifest.spacing)

    def store(self, task: Task, *parts: Samples) -> Store:
        joined = (np.concatenate([getattr(part, name) for part in parts]) for name in ("surveys", "rows", "cameras"))
        return Store(Samples(self.frames.labelled, *joined), task.preparation, self._cache)

    def network(self, task: Task, store: Store, samples: Samples, validation: Samples) -> Model:
        settings = self.settings.changed({task.method.replace("-", "_"): task.recipe.model_dump()})
        job = NetworkJob(
            task,
            store,
            samples,
            validation,
            self._manifest.model_copy(update={"method": task.method, "settings": settings}),
        )
        folder = self._networks / f"{task.method}-{self._cache.path(*job.key()).name}"
        if not folder.exists():
            run_job(job, folder, self._cache, self.accelerator)
        with self.accelerator.local_main_process_first():
            store.fill()
        return Model(folder)

    def use_classifier(self, path: Path) -> None:
        self._given = Model(path)
        if self._given.manifest.method != "place-cnn" or self._given.manifest.origin != self._manifest.origin:
            raise UserError(
                f"--model must be a place-cnn model whose origin is {self._manifest.origin}, that of this study"
            )

    def classifier(self, samples: Samples, tests: dict[str, Samples]) -> tuple[Model, PlaceTask, Store]:
        recipe = (self._given.manifest.settings if self._given else self.settings).place_cnn
        task = PlaceTask(recipe.model_copy(update={"class_rule": "paper"}), samples)
        store = self.store(task, samples, *tests.values())
        if not self._given:
            return self.network(task, store, samples, tests[RANDOM]), task, store
        store.fill()
        task.classes = np.array(self._given.array("places"))
        return self._given, task, store

    def caveat(self) -> str:
        return (
            f" The classifier is {self._given.name}, which may have been trained on the test frames."
            if self._given
            else ""
        )


def outputs_of(model: Model, task: Task, store: Store, samples: Samples) -> Array:
    """From the exported graph, so that a study measures what a boat would run."""
    graph = Graph(model.file(GRAPH), Runtime(), for_gpu=model.file(GRAPH))
    return np.vstack([graph(inputs.numpy()) for inputs in batches(task, store, samples, 1)])
