"""One writer at a time for each output, among processes and threads."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import get_ident
from typing import IO

from lake_localizer.core.errors import UserError

_holders: dict[Path, int] = {}  # the thread of this process that holds each lock


@contextmanager
def sole_writer(out: Path, wait: bool = True) -> Iterator[None]:
    """Hold `out` for the block. A writer may nest these, and the lock ends with its process, however that ends."""
    out = out.resolve()
    path = out.parent / f".{out.name}.lock"
    if _holders.get(path) == get_ident():
        yield
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    while True:
        with path.open("a") as file:
            _lock(file, out, wait)
            if not os.fstat(file.fileno()).st_nlink:  # the last writer removed this file while we waited for it
                continue
            _holders[path] = get_ident()
            try:
                yield
            finally:
                del _holders[path]
                path.unlink(missing_ok=True)
            return


def _lock(file: IO[str], out: Path, wait: bool) -> None:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        if not wait:
            raise UserError(f"another run is writing {out}: let it finish, or name another output") from error
        print(f"Waiting for another run that is writing {out} ...", file=sys.stderr, flush=True)
        fcntl.flock(file, fcntl.LOCK_EX)
