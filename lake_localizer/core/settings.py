"""Typed settings. The defaults are the Kingfisher's and the papers'."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PositiveInt, ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from lake_localizer.core.errors import UserError, one_line

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Sensor = Annotated[Literal["compass", "gps"], AnyCase]
Position = tuple[float, float, float]
Origin = tuple[Annotated[float, Field(ge=-90, le=90)], Annotated[float, Field(ge=-180, le=180)]]
FiveSizes = Annotated[tuple[PositiveInt, ...], Field(min_length=5, max_length=5)]
KINGFISHER_CAMERA: Position = (-0.43, 0.0, 0.255)
KINGFISHER_ANTENNA: Position = (0.08, -0.118, 0.01)
SENSOR_SECTIONS = ("topics", "camera", "gps", "compass")


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Topics(Section):
    image: str | None = Field(None, description="Image, CompressedImage or video topic, or its base topic")
    camera_info: str | None = Field(None, description="CameraInfo topic")
    pan: str | None = Field(None, description="Topic with the camera's pan and tilt")
    zoom: str | None = Field(None, description="PtzState topic")
    fix: str | None = Field(None, description="NavSatFix or GPSFix topic")
    heading: str | None = Field(None, description="Imu, QuaternionStamped or compass topic")
    tf_static: str | None = Field(None, description="Topic with the fixed transforms")


class Camera(Section):
    position: Position | None = Field(None, description="Metres forward, left and up from base_link")
    fixed_pan_deg: float | None = Field(None, ge=-360, le=360, description="Pan of a fixed camera; 90 is starboard")
    fixed_tilt_deg: float | None = Field(None, ge=-90, le=90, description="Upward tilt, where no topic gives it")
    roll_deg: float | None = Field(None, ge=-360, le=360, description="Roll, right side down; 180 is upside down")
    pan_direction: Annotated[Literal["clockwise", "anticlockwise"], AnyCase] = "clockwise"
    max_pan_age_s: float = Field(3.0, gt=0, le=3600, description="Seconds after which a pan is stale")
    calibration: str | None = Field(None, description="camera_calibration YAML, for an uncalibrated camera_info")
    rectified: bool | None = Field(None, description="Whether the images are rectified; by default as the topic's name")
    zoom: float | None = Field(None, ge=1, le=24, description="The magnification at which the lens was calibrated")


class Gps(Section):
    position: Position | None = Field(None, description="The antenna, from base_link")
    max_gap_s: float = Field(3.0, gt=0, le=3600, description="No label is interpolated across a longer gap")
    sigma_m: float = Field(1.5, gt=0, le=100, description="The error along each axis")
    clock_offset_s: float | None = Field(None, description="How far a video's clock is ahead of its GPX file's")
    symphony_epsg: int = Field(32632, description="The grid of x and y in a Symphony folder")


class Compass(Section):
    convention: Annotated[Literal["enu", "ned", "upside_down"], AnyCase] | None = None
    unit: Annotated[Literal["radians", "degrees"], AnyCase] | None = None
    yaw_deg: float | None = Field(None, ge=-360, le=360, description="How far the sensor is turned left on the boat")
    declination_deg: float = Field(0.0, ge=-180, le=180, description="Magnetic declination, east positive")
    sigma_deg: float = Field(4.0, gt=0, le=90, description="The error of a heading")


class Runtime(Section):
    provider: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = Field("auto", description="auto, cpu or cuda")
    threads: int = Field(2, ge=1, le=256, description="CPU threads for ONNX Runtime")


class Keyframes(Section):
    weights: str = Field("facebook/dinov2-small", description="A Hugging Face name, or a folder")
    blocks: int = Field(10, ge=1, le=40, description="Transformer blocks that are run")
    spacing_m: float = Field(1.0, gt=0, description="Travel between keyframes; less on a short route")
    looks: int = Field(4, ge=1, le=1000, description="How many passes of each place are kept")


class Recipe(Section):
    iterations: int = Field(ge=1)
    batch_size: int = Field(32, ge=2, le=65536)
    optimizer: Annotated[Literal["sgd", "adam"], AnyCase] = "sgd"
    learning_rate: float = Field(gt=0)
    momentum: float = Field(0.9, ge=0, lt=1)
    weight_decay: float = Field(5e-4, ge=0)
    dropout: float = Field(0.5, ge=0, lt=1)
    max_gradient_norm: float | None = Field(None, gt=0)


class CaffeNetRecipe(Recipe):
    image_size: int = Field(227, ge=67, le=1024)
    width: float = Field(1.0, gt=0, le=4, description="Times the published number of filters and neurons")
    initialization: Annotated[Literal["paper", "he"], AnyCase] = "paper"
    input_scale: float = Field(1.0, gt=0, description="What a pixel, less Caffe's mean, is multiplied by")
    colour_jitter: float = Field(0.0, ge=0, le=1)


class PlaceCnn(CaffeNetRecipe):
    iterations: int = Field(300_000, ge=1)
    learning_rate: float = Field(0.001, gt=0)
    rate_steps: int = Field(10, ge=0, description="How often the rate falls, at even intervals")
    rate_step_factor: float = Field(0.5, gt=0, le=1)
    class_rule: Annotated[Literal["covered", "paper"], AnyCase] = "covered"


class PoseCnn(CaffeNetRecipe):
    iterations: int = Field(150_000, ge=1)
    learning_rate: float = Field(5e-4, gt=0)
    input_scale: float = Field(1 / 255, gt=0)
    max_gradient_norm: float | None = Field(5.0, gt=0, description="Without it, the published recipe diverges")
    last_layer_learning_rate: float = Field(5e-4, gt=0)
    last_layer_weight_decay: float = Field(2.5e-6, ge=0)
    rate_periods: int = Field(6, ge=1, description="The rates halve after each: every 25,000 of 150,000 steps")
    approach: Annotated[Literal["uniform", "conv1_doubled", "from_classifier"], AnyCase] = "conv1_doubled"
    classifier: str | None = Field(None, description="The place-cnn model that from_classifier starts from")


class SurfCnn(Recipe):
    iterations: int = Field(10_000, ge=1)
    optimizer: Annotated[Literal["sgd", "adam"], AnyCase] = "adam"
    learning_rate: float = Field(5e-4, gt=0)
    dropout: float = Field(0.0, ge=0, lt=1)
    detector: Annotated[Literal["surf", "sift"], AnyCase] = "surf"
    features: int = Field(300, ge=1, le=10_000)
    filters: FiveSizes = (256, 256, 256, 512, 512)
    kernel_widths: FiveSizes = (1, 1, 3, 3, 3)
    hidden: int = Field(2250, ge=1)
    rank_jitter: float = Field(1.0, ge=0, description="How much training reorders the features; 0 for not at all")


class Training(Section):
    max_frames: int = Field(300_000, ge=20, description="A network learns from at most this many, evenly spread")
    mixed_precision: bool = True
    checkpoint_seconds: float = Field(60.0, ge=0)
    max_survey_gap_m: float = Field(1000.0, gt=0, description="Surveys further apart are of different lakes")
    seed: int = Field(0, ge=0)


class Settings(Section):
    model: str | None = Field(None, description="The model folder")
    origin: Origin | None = Field(None, description="Latitude and longitude of lake_map")
    use: tuple[Sensor, ...] = Field((), description="Sensors that help the camera: compass, gps")
    topics: Topics = Topics()
    camera: Camera = Camera()
    gps: Gps = Gps()
    compass: Compass = Compass()
    runtime: Runtime = Runtime()
    keyframes: Keyframes = Keyframes()
    place_cnn: PlaceCnn = PlaceCnn()
    pose_cnn: PoseCnn = PoseCnn()
    surf_cnn: SurfCnn = SurfCnn()
    training: Training = Training()

    def changed(self, changes: Mapping[str, Any], source: object = "settings") -> Self:
        try:
            return self.model_validate(_merged(self.model_dump(), changes))
        except ValidationError as error:
            raise UserError(f"{source}: " + "; ".join(map(self._explain, error.errors()))) from error

    def with_file(self, path: Path | str | None, only: tuple[str, ...] | None = None) -> Self:
        """Apply a YAML file. The paths in it are relative to it."""
        if not path:
            return self
        changes = read_yaml(Path(path))
        if only and (others := sorted(changes.keys() - set(only))):
            raise UserError(f"{path} may set only {', '.join(only)}: move {', '.join(others)} to the --config file")
        folder = Path(path).resolve().parent
        for section, key in (
            (changes, "model"),
            (changes.get("camera"), "calibration"),
            (changes.get("keyframes"), "weights"),
            (changes.get("pose_cnn"), "classifier"),
        ):
            if isinstance(section, dict) and isinstance(section.get(key), str):
                target = folder / Path(section[key]).expanduser()
                if key != "weights" or target.exists():
                    section[key] = str(target)
        return self.changed(changes, path)

    def _explain(self, problem: Any) -> str:
        key = ".".join(map(str, problem["loc"]))
        if problem["type"] != "extra_forbidden":
            return f"{key} is {problem['input']!r}: {problem['msg'].lower()}"
        close = get_close_matches(key, flatten(self.model_dump()), 1)
        return f"unknown setting {key}" + (f" (did you mean {close[0]}?)" if close else "")


def flatten(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def read_yaml(path: Path) -> dict[str, Any]:
    """A YAML mapping, with its keys in lower case."""

    def lowered(node: Any) -> Any:
        if not isinstance(node, dict):
            return node
        result = {str(key).strip().lower(): lowered(value) for key, value in node.items()}
        if len(result) < len(node):
            raise UserError(f"{path} has one key twice, in different letter case: remove one")
        return result

    try:
        content = YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise UserError(f"cannot read {one_line(error)}") from error
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 1}," if mark else ""
        problem = getattr(error, "problem", None) or one_line(error)
        raise UserError(f"{path}{where} is not valid UTF-8 YAML: {problem}") from error
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must hold lines of the form 'key: value'")
    return dict(lowered(content or {}))


def _merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        is_section = isinstance(base.get(key), dict) and isinstance(value, dict | None)
        merged[key] = _merged(base[key], value or {}) if is_section else value
    return merged
