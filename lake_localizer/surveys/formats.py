"""Tell which kind of survey a path is."""

from collections.abc import Sequence
from pathlib import Path

from lake_localizer.core.errors import UserError
from lake_localizer.core.settings import SENSOR_SECTIONS, Settings
from lake_localizer.surveys import video_frames
from lake_localizer.surveys.bag import Bag, bag_files
from lake_localizer.surveys.image_folder import ImageFolder, SevenScenes
from lake_localizer.surveys.photographs import Photographs, photographs_in
from lake_localizer.surveys.survey import Survey
from lake_localizer.surveys.symphony import TABLE, Symphony
from lake_localizer.surveys.video_file import VideoFile


def settings_beside(path: Path) -> Path:
    """`lake/week1.yaml` for `lake/week1`, `lake/week1.bag` or `lake/week1.tar.gz`."""
    path = path.absolute() if path.name not in ("", "..") else path.resolve()
    name = path.name
    if path.is_file() and path.suffix.lower() in video_frames.SUFFIXES:
        name = path.stem
    for suffix in (".zstd", ".gz", ".tgz", ".tar", ".bag", ".mcap", ".db3"):
        name = name.removesuffix(suffix)
    return path.with_name(f"{name}.yaml")


def open_survey(path: Path | str, settings: Settings | None = None, training: bool = False) -> Survey:
    """Open any kind of survey, read-only. A 7-Scenes scene gives its train split if `training`, or its test split."""
    path, settings = Path(path).expanduser(), settings or Settings()
    if not path.exists():
        raise UserError(f"there is no survey at {path}")
    if path.name.lower() in ("metadata.yaml", "poses.csv", TABLE):
        path = path.parent
    if settings_beside(path).is_file():
        settings = settings.with_file(settings_beside(path), only=SENSOR_SECTIONS)
    if path.is_file() and path.suffix.lower() in video_frames.SUFFIXES:
        return VideoFile(path, settings)
    if path.suffix.lower() == ".gpx":
        raise UserError(f"{path} has no images: name the video, and keep this file beside it under the same name")
    if path.name.endswith((".tar.gz", ".tgz")) or (path / TABLE).exists():
        return Symphony(path, settings)
    if bag_files(path):
        return Bag(path, settings)
    if path.is_dir():
        if table := next((file for file in path.iterdir() if file.name.lower() == "poses.csv"), None):
            return ImageFolder(table, settings)
        if (path / "TrainSplit.txt").exists() or any(path.glob("frame-*.color.*")):
            return SevenScenes(path, settings, training)
        nested = sorted([*path.glob(f"*/{TABLE}"), *path.glob(f"VBags/*/{TABLE}")])
        if len(nested) == 1:
            return open_survey(nested[0].parent, settings)
        if nested:
            raise UserError(f"{path} holds {len(nested)} Symphony surveys: name each, as in {nested[0].parent}")
        if photographs_in(path):
            return Photographs(path, settings)
        if any(file.suffix.lower() in (".heic", ".heif") for file in path.iterdir()):
            raise UserError(f"{path} holds HEIC photographs: export them as JPEG, with their locations")
    kinds = "a ROS bag, a video, a folder of photographs, a Symphony folder or archive, or a 7-Scenes scene"
    raise UserError(f"{path} is not a survey: name {kinds}")


def open_surveys(paths: Sequence[Path], settings: Settings, out: Path, training: bool = False) -> list[Survey]:
    """Those that a command reads, which must not write its `out` into any of them."""
    surveys = [open_survey(path, settings, training) for path in paths]
    for survey in surveys:
        if any(out.resolve().is_relative_to(path.resolve()) for path in survey.files):
            raise UserError(f"{out} would become part of the survey {survey.path}: write it elsewhere")
    return surveys
