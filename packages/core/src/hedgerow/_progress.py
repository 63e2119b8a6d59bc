"""What is told of each round, and the progress bar."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each round."""

    iteration: int  #: the round that has just ended, from 0
    n_rounds: int  #: how many the model will have, unless it stops early
    evals_result: dict[str, dict[str, list[float]]]  #: to read, not to change


Displays: TypeAlias = Sequence[Callable[[Progress], object]]


@contextmanager
def progress_bar(verbose: bool | None) -> Iterator[Displays]:
    """The callbacks that draw it: none, unless it is asked for or there is a terminal."""
    if not (sys.stderr is not None and sys.stderr.isatty() if verbose is None else verbose):
        yield []
        return
    from tqdm import tqdm

    # An unasked bar stays out of the way of short fits.
    with tqdm(unit="round", delay=0 if verbose else 0.5, leave=bool(verbose)) as bar:

        def draw(progress: Progress) -> None:
            bar.total = progress.n_rounds
            for curves in list(progress.evals_result.values())[-1:]:
                bar.set_postfix({name: curves[name][-1] for name in curves}, refresh=False)
            bar.update(progress.iteration + 1 - bar.n)

        yield [draw]
