"""What a method's trainer is given."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from lake_localizer.core.frame import Frame
from lake_localizer.core.outputs import whole_folder
from lake_localizer.core.pose import Array
from lake_localizer.localization.model import Manifest, save_manifest
from lake_localizer.training.labels import Labelled
from lake_localizer.training.views import save_route, spaced_views


@dataclass(frozen=True)
class Job:
    out: Path
    manifest: Manifest  # the trainer may add its `figures`
    labelled: list[Labelled]
    overwrite: bool

    def views(self) -> Iterator[tuple[Frame, Array]]:
        """A usable frame for every metre or 10° of each survey, with the camera's x, y, z and yaw."""
        for each in self.labelled:
            yield from spaced_views(each, self.manifest.spacing)

    @contextmanager
    def model_folder(self) -> Iterator[Path]:
        """Yield a folder to fill, which becomes the model if the block succeeds."""
        with whole_folder(self.out, "model", self.overwrite) as folder:
            yield folder
            if not (folder / "poses.npy").exists():
                save_route(folder, self.labelled, self.manifest.spacing)
            save_manifest(folder, self.manifest)
