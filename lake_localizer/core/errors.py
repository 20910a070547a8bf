"""Faults that a user can mend."""

from importlib.util import find_spec

EXTRAS = {
    "map": ("gtsam", "huggingface_hub", "onnx", "safetensors"),
    "train": ("torch", "accelerate"),
    "surf": ("mahotas",),
}


class UserError(Exception):
    """Its message is one line that names the cause and the cure."""


class Unusable(Exception):
    """One image or sensor message cannot be used. It is skipped, and counted under this reason."""


def one_line(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return " ".join(str(error).split())


def require_extra(extra: str) -> None:
    if missing := [module for module in EXTRAS[extra] if find_spec(module) is None]:
        raise UserError(
            f"this needs the extra '{extra}' ({', '.join(missing)} missing): "
            f"run pip install '.[{extra}]' in the lake_localizer checkout"
        )
