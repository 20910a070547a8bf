"""Work that an interrupted run need not do again. It lies beside the output, and goes when that is written."""

import hashlib
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from lake_localizer.core.outputs import whole_folder


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def path(self, *key: object) -> Path:
        digest = hashlib.sha256()
        for part in key:
            digest.update(part if isinstance(part, bytes) else repr(part).encode())
        return self.folder / digest.hexdigest()[:20]

    def entry(self, fill: Callable[[Path], None], *key: object) -> Path:
        """The folder that `fill` wrote for this key, now or in an earlier run."""
        if not (path := self.path(*key)).exists():
            with whole_folder(path, "cache entry") as draft:
                fill(draft)
        return path


@contextmanager
def cache_beside(out: Path, remove: bool = True) -> Iterator[Cache]:
    folder = out.resolve().with_name(f".{out.resolve().name}.cache")
    yield Cache(folder)
    if remove:
        shutil.rmtree(folder, ignore_errors=True)
