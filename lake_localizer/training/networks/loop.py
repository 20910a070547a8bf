"""The training loop. Every step draws its randomness from the seed and its own number, so a resumed run is the same."""

import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from torch import Tensor, nn

from lake_localizer.core.errors import UserError
from lake_localizer.core.outputs import whole_file
from lake_localizer.core.pose import Array
from lake_localizer.core.progress import progress
from lake_localizer.core.settings import Training
from lake_localizer.training.networks.samples import Samples, Store
from lake_localizer.training.networks.tasks import Task

CURVE_POINTS = 50
VALIDATION_FRAMES = 1000
DIVERGED = 1e4  # times the first step's loss


def start_accelerator(settings: Training) -> Accelerator:
    if gpu := torch.cuda.is_available():
        half = "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    else:  # emulated, bfloat16 is slower than float32
        half = "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"
    return Accelerator(cpu=not gpu, mixed_precision=half if settings.mixed_precision else "no")


class Trainer:
    def __init__(self, task: Task, settings: Training, accelerator: Accelerator) -> None:
        self.task, self._settings, self._accelerator = task, settings, accelerator
        self.processes: int = accelerator.num_processes
        if task.recipe.batch_size < 2 * self.processes:
            raise UserError("the batch is split among the processes: raise batch_size to at least two for each")
        torch.manual_seed(settings.seed)
        self.network = task.network().to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        groups: list[dict[str, Any]] = [
            dict(zip(("params", "lr", "weight_decay"), ([parameter], *task.rates(name)), strict=True))
            for name, parameter in self.network.named_parameters()
        ]
        self._rates = [group["lr"] for group in groups]
        if task.recipe.optimizer == "sgd":
            optimizer: torch.optim.Optimizer = torch.optim.SGD(groups, momentum=task.recipe.momentum, fused=True)
        else:
            optimizer = torch.optim.AdamW(groups, fused=True)
        self._model, self._optimizer = accelerator.prepare(self.network, optimizer)

    def step(self, number: int, inputs: Array, targets: Array) -> Tensor:
        for group, rate in zip(self._optimizer.param_groups, self._rates, strict=True):
            group["lr"] = rate * self.task.rate_factor(number)
        device = self._accelerator.device
        self._model.train()
        loss = self.task.loss(self._model(torch.from_numpy(inputs).to(device)), torch.from_numpy(targets).to(device))
        self._accelerator.backward(loss)
        if self.task.recipe.max_gradient_norm:
            self._accelerator.clip_grad_norm_(self._model.parameters(), self.task.recipe.max_gradient_norm)
        self._optimizer.step()
        self._optimizer.zero_grad()
        return self._accelerator.reduce(loss.detach(), "mean")

    def batch(self, number: int, store: Store, samples: Samples, targets: Array) -> tuple[Array, Array]:
        """This process's share of a step's batch."""
        rank = self._accelerator.process_index
        chosen = np.random.default_rng([self._settings.seed, number]).integers(
            len(samples), size=self.task.recipe.batch_size
        )
        mine, rng = chosen[rank :: self.processes], np.random.default_rng([self._settings.seed, number, rank + 1])
        torch.manual_seed(int(rng.integers(2**62)))
        return self.task.inputs(store.read(samples.take(mine)), rng), targets[mine]

    def fit(self, store: Store, samples: Samples, held_out: Samples, checkpoint: Path) -> Array:
        """Train, and give the curves: rows of step, training loss and held-out loss."""
        recipe, main = self.task.recipe, self._accelerator.is_main_process
        targets, held_out = self.task.targets(samples.cameras), held_out.at_most(VALIDATION_FRAMES)
        state, saved = self._resume(checkpoint), time.monotonic()
        steps = range(state["step"], recipe.iterations)
        for number in progress(steps, f"Training {self.task.method}") if main else steps:
            loss = float(self.step(number, *self.batch(number, store, samples, targets)))
            state["first"] = state["first"] or loss
            if not loss < DIVERGED * max(1.0, state["first"]):
                key = self.task.method.replace("-", "_")
                advice = f"lower {key}.learning_rate (now {recipe.learning_rate:g}), or set {key}.max_gradient_norm"
                raise UserError(f"the loss diverged at step {number + 1}: {advice}")
            state["step"] = number + 1
            state["recent"].append(loss)
            if (number + 1) % math.ceil(recipe.iterations / CURVE_POINTS) == 0 or number + 1 == recipe.iterations:
                outputs, wanted = self.predict(store, held_out), self.task.targets(held_out.cameras)
                held_loss = float(self.task.loss(torch.from_numpy(outputs), torch.from_numpy(wanted)))
                state["curves"].append((number + 1, float(np.mean(state["recent"])), held_loss))
                state["recent"] = []
            if main and time.monotonic() - saved >= self._settings.checkpoint_seconds:
                self._save(checkpoint, state)
                saved = time.monotonic()
        return np.array(state["curves"])

    def predict(self, store: Store, samples: Samples) -> Array:
        self.network.eval()
        with torch.no_grad():
            outputs = [
                self.network(inputs.to(self._accelerator.device)).float().cpu()
                for inputs in batches(self.task, store, samples)
            ]
        return torch.cat(outputs).numpy()

    def finished_network(self) -> nn.Module:
        """In plain float32 on the CPU."""
        network = self.task.network()
        network.load_state_dict(self.network.state_dict())
        return network.eval()

    def close(self) -> None:
        self._accelerator.free_memory()

    def _save(self, checkpoint: Path, state: dict[str, Any]) -> None:
        scaler = self._accelerator.scaler
        parts = {"network": self.network.state_dict(), "optimizer": self._optimizer.state_dict()}
        with whole_file(checkpoint, "PK") as draft, draft.open("wb") as file:
            torch.save(state | parts | {"scaler": scaler.state_dict() if scaler else None}, file)

    def _resume(self, checkpoint: Path) -> dict[str, Any]:
        found = self._accelerator.is_main_process and checkpoint.exists()
        (state,) = broadcast_object_list([torch.load(checkpoint, "cpu", weights_only=True) if found else None])
        if state is None:
            return {"step": 0, "first": 0.0, "recent": [], "curves": []}
        self.network.load_state_dict(state.pop("network"))
        self._optimizer.load_state_dict(state.pop("optimizer"))
        if (scaler := state.pop("scaler")) and self._accelerator.scaler:
            self._accelerator.scaler.load_state_dict(scaler)
        self._accelerator.print(f"Resuming at step {state['step']:,}", flush=True)
        return dict(state)


def batches(task: Task, store: Store, samples: Samples, size: int = 64) -> Iterator[Tensor]:
    for start in range(0, len(samples), size):
        yield torch.from_numpy(task.inputs(store.read(samples.take(np.arange(start, min(start + size, len(samples)))))))
