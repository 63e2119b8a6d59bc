"""The progress bars and the log, which report each round and each phase of the work."""

import logging
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Final, TypeAlias

from hedgerow._memory import usage
from hedgerow.interfaces import is_watched

LOG: Final = logging.getLogger("hedgerow")


@dataclass(frozen=True)
class Progress:
    """What a callback is told after each round."""

    iteration: int  #: the round that has just ended, from 0
    n_rounds: int  #: how many the model will have, unless it stops early
    evals_result: dict[str, dict[str, list[float]]]  #: to read, not to change


@dataclass(frozen=True)
class PilotProgress:
    """What the displays are told before the first round. No callback is."""

    n_done: int
    n_planned: int  #: so far, since each stage of pilots plans the next
    iteration: int = -1


Displays: TypeAlias = Sequence[Callable[[Progress | PilotProgress], object]]


@contextmanager
def progress_bar(verbose: bool | None) -> Iterator[Displays]:
    """Yield the callbacks that draw a bar: none, unless it is asked for or someone watches."""
    if not (is_watched() if verbose is None else verbose):
        yield []
        return
    from tqdm import tqdm

    # An unasked bar stays out of the way of short fits.
    with tqdm(unit="round", delay=0 if verbose else 0.5, leave=bool(verbose)) as bar:

        def start_stage(name: str, unit: str, total: int) -> None:
            bar.unit, bar.total = unit, total
            bar.set_description_str(name, refresh=False)
            if verbose or bar.format_dict["elapsed"] >= bar.delay:
                bar.delay = 0
                bar.reset()

        def draw(progress: Progress | PilotProgress) -> None:
            if isinstance(progress, PilotProgress):
                if bar.unit != "fit":
                    start_stage("Pilots", "fit", progress.n_planned)
                bar.total = progress.n_planned
                bar.update(progress.n_done - bar.n)
                return
            if bar.unit != "round":
                start_stage("Training", "round", progress.n_rounds)
            bar.total = progress.n_rounds
            for curves in list(progress.evals_result.values())[-1:]:
                bar.set_postfix({name: curves[name][-1] for name in curves}, refresh=False)
            bar.update(progress.iteration + 1 - bar.n)

        yield [draw]


@contextmanager
def phase(name: str) -> Iterator[None]:
    """Log how long a part of the work took, and the private memory at its end."""
    start = time.perf_counter()
    yield
    if LOG.isEnabledFor(logging.INFO):
        seconds, mib = time.perf_counter() - start, usage().private / 2**20
        LOG.info("%s: %.2f s, %.0f MiB of private memory", name, seconds, mib)


@contextmanager
def counted_phase(
    name: str, total: int | None, unit: str, is_shown: bool
) -> Iterator[Callable[[int], object]]:
    """Run a `phase` with a bar on a terminal. Yield the function that counts the work done."""
    with phase(name):
        if not (is_shown and is_watched()):
            yield lambda count: None
            return
        from tqdm import tqdm

        with tqdm(
            desc=name, total=total, unit=unit, unit_scale=True, delay=0.5, leave=False
        ) as bar:
            yield bar.update
