"""A study's tables and figures, as files and on the one page that shows every study in the folder."""

import csv
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from lake_localizer.core.outputs import extended_folder
from lake_localizer.evaluation.page import keep_figure, write_page

KIND = "study"
SECTIONS = "studies.json"


@dataclass
class Results:
    title: str
    notes: str
    tables: dict[str, tuple[str, list[list[Any]]]] = field(default_factory=dict)  # by file name: caption, rows
    figures: dict[str, tuple[str, Figure]] = field(default_factory=dict)


def as_text(rows: list[list[Any]]) -> list[list[str]]:
    return [[f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in row] for row in rows]


def publish(out: Path, study: str, results: Results) -> None:
    with extended_folder(out, KIND) as folder:
        for name, (_, rows) in results.tables.items():
            with (folder / f"{name}.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows(as_text(rows))
        sections = json.loads((folder / SECTIONS).read_bytes()) if (folder / SECTIONS).exists() else {}
        sections[study] = {
            "title": results.title,
            "notes": results.notes,
            "tables": [(caption, as_text(rows)) for caption, rows in results.tables.values()],
            "figures": [
                (caption, keep_figure(figure, folder, name)) for name, (caption, figure) in results.figures.items()
            ],
        }
        (folder / SECTIONS).write_text(json.dumps(sections))
        write_page(folder / "index.html", "studies.html", sections=sections.values())
