"""A progress bar for a terminal or a log."""

from collections.abc import Iterator
from contextlib import contextmanager

from bayesloom.engine.running.progress import Watch, watched

_LAYOUT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


@contextmanager
def progress_bar(title: str, is_shown: bool) -> Iterator[None]:
    """Draw on standard error how far the steps taken in this block have got."""
    if not is_shown:
        yield
        return
    from tqdm import tqdm

    with tqdm(desc=title, total=1.0, bar_format=_LAYOUT) as bar:

        def move_to(fraction: float) -> None:
            # The last report only says that the work has ended, which may be by an error.
            if fraction < 1:
                bar.update(fraction - bar.n)

        with watched(Watch(move_to)):
            yield
        bar.n = 1.0
