"""Self-contained HTML pages, whose figures are also saved as PDF."""

from base64 import b64encode
from io import BytesIO
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib.axes import Axes
from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_TEMPLATES = Environment(loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined)


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (9, 3.4), **shared: Any
) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=size, layout="constrained")
    panels: list[Axes] = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for panel in panels:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(alpha=0.25)
    return figure, panels


def map_axes(panel: Axes) -> None:
    panel.set(xlabel="east (m)", ylabel="north (m)")
    panel.set_aspect("equal", "datalim")


def plain(text: str) -> str:
    """A user's name as a label: matplotlib reads $ as mathematics, and hides what starts with _."""
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")


def data_uri(image: bytes) -> str:
    kind = "png" if image.startswith(b"\x89PNG") else "jpeg"
    return f"data:image/{kind};base64,{b64encode(image).decode()}"


def keep_figure(figure: Figure, folder: Path, name: str) -> str:
    """Save it as a PDF, and give it as the source of an <img>."""
    figure.savefig(folder / f"{name}.pdf")
    png = BytesIO()
    figure.savefig(png, format="png", dpi=130)
    return data_uri(png.getvalue())


def write_page(path: Path, template: str, **content: Any) -> None:
    path.write_text(_TEMPLATES.get_template(template).render(**content), encoding="utf-8", errors="replace")
