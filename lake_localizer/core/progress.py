"""Progress bars, on standard error."""

from collections.abc import Iterable, Iterator

from rich.console import Console
from rich.markup import escape
from rich.progress import track


def progress[T](items: Iterable[T], title: str, total: int | None = None) -> Iterator[T]:
    console = Console(stderr=True)
    if not console.is_terminal:
        console.out(f"{title} ...", highlight=False)
        return iter(items)
    return iter(track(items, escape(title), total=total, console=console, refresh_per_second=2))
