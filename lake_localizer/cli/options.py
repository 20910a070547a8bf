"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Config = Annotated[Path | None, Option(help="A YAML file of settings.", metavar="FILE", exists=True, dir_okay=False)]
Surveys = Annotated[list[Path], Argument(metavar="SURVEY...", help="Bags, videos, or folders of images.", exists=True)]
OneSurvey = Annotated[Path, Argument(metavar="SURVEY", help="A bag, a video, or a folder of images.", exists=True)]
OneModel = Annotated[Path, Argument(metavar="MODEL", help="A folder made by train.", exists=True)]
OutFolder = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
SingleFrame = Annotated[bool, Option("--single-frame", help="Give the best guess for each image on its own.")]
Smooth = Annotated[
    bool, Option("--smooth", help="With hindsight, also place the frames before a lock and in short gaps.")
]
Use = Annotated[list[str] | None, Option(metavar="compass|gps", help="Let this sensor help. May be repeated.")]
Iterations = Annotated[int | None, Option(min=1, metavar="N", help="Training steps of a network.")]
