"""Outputs that appear whole or not at all, have one writer at a time, and replace only their own kind."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lake_localizer.core.errors import UserError
from lake_localizer.core.locks import sole_writer

MARKER = ".lake_localizer"  # the folder's kind, then the files that were written, a line each


def kind_of(folder: Path) -> str | None:
    marker = folder / MARKER
    return marker.read_text().partition("\n")[0] if marker.is_file() else None


def mark(folder: Path, kind: str) -> None:
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))
    (folder / MARKER).write_text("\n".join([kind, *names, ""]))


def is_earlier(out: Path, kind: str) -> bool:
    """False for a new or empty folder. Anything else that is not an output of this kind is refused."""
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return False
    if not out.is_dir() or kind_of(out) != kind:
        raise UserError(f"{out} exists and is not an earlier {kind}: name a new or empty folder")
    return True


def check_folder(out: Path, kind: str, replace: bool = True) -> None:
    """Refuse an `out` that holds anything but an earlier output of this kind."""
    if not is_earlier(out, kind):
        return
    if not replace:
        raise UserError(f"{out} already holds a {kind}: name another folder, or pass --overwrite")
    ours = {MARKER, ".DS_Store", *(out / MARKER).read_text().splitlines()[1:]}
    if added := [path for path in out.rglob("*") if str(path.relative_to(out)) not in ours]:
        raise UserError(f"replacing the {kind} in {out} would delete {added[0]}: move that, or name another folder")


@contextmanager
def whole_folder(out: Path, kind: str, replace: bool = True) -> Iterator[Path]:
    """Yield an empty folder to fill, which becomes `out` if the block succeeds."""
    with _replacement(out, kind) as draft:
        check_folder(out, kind, replace)
        yield draft
        check_folder(out, kind, replace)  # the work may have taken hours


@contextmanager
def extended_folder(out: Path, kind: str) -> Iterator[Path]:
    """Yield a copy of an earlier output to add to, which becomes `out` if the block succeeds."""
    with _replacement(out, kind) as draft:
        if is_earlier(out, kind):
            shutil.copytree(out, draft, dirs_exist_ok=True)
        yield draft


@contextmanager
def _replacement(out: Path, kind: str) -> Iterator[Path]:
    out = out.resolve()
    if out == Path.cwd():
        raise UserError(f"the {kind} cannot replace the current folder: name a folder inside it")
    with _draft(out) as draft:
        draft.mkdir()
        yield draft
        mark(draft, kind)
        for path in draft.rglob("*"):
            _flush(path)
        # A folder cannot be renamed onto a full one. Between the two renames, the old one waits beside it.
        previous = out.with_name(f"{out.name}.previous-{os.getpid()}")
        try:
            if out.exists():
                out.rename(previous)
            draft.rename(out)
        finally:
            if previous.exists() and not out.exists():
                previous.rename(out)
        shutil.rmtree(previous, ignore_errors=True)


@contextmanager
def whole_file(out: Path, header: str) -> Iterator[Path]:
    """Yield a file to write, which becomes `out`. Only a file that starts with `header` is replaced."""
    if out.exists() and not out.is_file():
        raise UserError(f"{out} is not a plain file: name a file to write")
    with _draft(out.resolve()) as draft:
        if out.exists():
            with out.open("rb") as file:
                if file.read(len(header)) not in (b"", header.encode()):
                    raise UserError(f"{out} exists and is not an earlier output of this kind: name another file")
        yield draft
        _flush(draft)
        draft.replace(out.resolve())


@contextmanager
def _draft(out: Path) -> Iterator[Path]:
    draft = out.with_name(f".{out.name}.draft")
    with sole_writer(out):
        _remove(draft)  # that of a writer that was killed
        try:
            yield draft
        finally:
            _remove(draft)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
