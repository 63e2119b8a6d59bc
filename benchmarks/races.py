"""Contenders that take turns at a workload, and the ratios between them."""

import statistics
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from isolation import PATIENCE, Isolated, StoppedError
from results import Result
from trials import Trial

#: A peer that is this many times slower than another cannot be the fastest, so it runs only once.
OUT_OF_REACH = 1.5

#: A peer is stopped no sooner than at this many times the time that would meet the target.
HEADROOM = 1.25

LOSS_TOLERANCE = 0.01


@dataclass(frozen=True)
class Method:
    repeats: int = 3
    cap: float = 60  #: seconds
    shrink: int = 1


@dataclass(eq=False)
class Entrant:
    name: str
    process: Isolated
    turns: list = field(default_factory=list)
    loss: float | None = None
    other_losses: list | None = None  #: with the other seeds
    stopped: StoppedError | None = None

    @property
    def seconds(self):
        """The median; a lower bound if it met a cap; None if it failed."""
        times = [turn.seconds for turn in self.turns]
        if not self.stopped:
            return statistics.median(times)
        return self.stopped.seconds and statistics.median([*times, self.stopped.seconds])

    @property
    def peak_mib(self):
        """Of the first turn, since later ones find some working memory in place."""
        return None if self.stopped else self.turns[0].peak_mib

    def take_turn(self, action, seconds):
        try:
            self.turns.append(self.process.call(action, seconds))
        except StoppedError as error:
            self.stopped = error

    def untimed(self, step, *arguments):
        try:
            return None if self.stopped else step(self.process, *arguments)
        except StoppedError as error:
            self.stopped = StoppedError(f"{error}, outside the timed call")
            return None


class Race:
    def __init__(self, entrants, n_judged, method):
        self._entrants, self._method = entrants, method
        self.ours, *self.peers = entrants[:n_judged]

    def run(self, title, action, target, repeats=None, all_seeds=False):
        """Time a method of `Trial`, print each contender's line, and compare with the fastest.

        With `all_seeds`, untimed fits on other data join the comparison of the losses.
        """
        ours, cap = self.ours, self._method.cap
        for entrant in self._entrants:
            entrant.turns, entrant.loss, entrant.other_losses = [], None, None
            if entrant.stopped and action != "fit":
                # Its time at another action says nothing about this one.
                entrant.stopped = StoppedError(str(entrant.stopped))
        for _ in range(repeats or self._method.repeats):
            for entrant in filter(self._runs_again, self._entrants):
                if entrant is ours:
                    ours.take_turn(action, PATIENCE * cap)
                else:
                    entrant.take_turn(action, max(cap, HEADROOM * (target or 1) * ours.seconds))
        if action == "fit":
            for entrant in self._entrants:
                entrant.loss = entrant.untimed(Isolated.call, "loss", PATIENCE * cap)
            if all_seeds and self._loss_setter and not ours.stopped:
                for entrant in (ours, self._loss_setter):
                    entrant.other_losses = entrant.untimed(
                        Isolated.call, "other_losses", PATIENCE * cap
                    )
        print(f"\n{title}", *map(self._line, self._entrants), sep="\n", flush=True)
        return self._result(title, target)

    def peaks(self, title, target):
        """Ours over the first peer's, in the last run."""
        ours, peer = self.ours, self.peers[0]
        if stopped := ours.stopped or peer.stopped:
            return Result(title, None, target, str(stopped), is_budget=True)
        note = f"{ours.peak_mib:.0f} MiB; {peer.name} {peer.peak_mib:.0f} MiB"
        return Result(title, ours.peak_mib / max(peer.peak_mib, 1), target, note, is_budget=True)

    @property
    def _loss_setter(self):
        """The first peer that has a loss, which is the one to match."""
        return next((peer for peer in self.peers if peer.loss is not None), None)

    def _runs_again(self, entrant):
        if entrant.stopped or self.ours.stopped:
            return False
        if not entrant.turns or entrant not in self.peers:
            return True
        fastest = min(peer.seconds for peer in self.peers if not peer.stopped)
        return entrant.seconds < OUT_OF_REACH * fastest

    def _line(self, entrant):
        if entrant.stopped or self.ours.stopped:
            return f"  {entrant.name:23}{entrant.stopped or 'not compared'}"
        times = sorted(turn.seconds for turn in entrant.turns)
        spread = f"({duration(times[0])} to {duration(times[-1])})" if times[1:] else "(one run)"
        line = f"  {entrant.name:23}{duration(entrant.seconds):>8} {spread:22}"
        line += f"{entrant.seconds / self.ours.seconds:6.1f}x{entrant.peak_mib:7.0f} MiB"
        line += f"{entrant.turns[-1].busy_cores:5.1f} cores"
        return line if entrant.loss is None else f"{line}   loss {entrant.loss:.4g}"

    def _result(self, title, target):
        ours = self.ours
        # Without a time for every peer, there is no telling which is the fastest.
        failed = [e for e in (ours, *self.peers) if e.stopped and (e is ours or not e.seconds)]
        if failed:
            return Result(title, None, target, f"{failed[0].name} {failed[0].stopped}")
        fastest = min(self.peers, key=lambda peer: peer.seconds)
        theirs = fastest.stopped or duration(fastest.seconds)
        note, excess = f"{duration(ours.seconds)}; {fastest.name} {theirs}", 0
        if ours.loss is not None and (peer := self._loss_setter) and peer.loss:
            own, matched = ([e.loss, *(e.other_losses or ())] for e in (ours, peer))
            excess = sum(own) / sum(matched) - 1
            note += f"; loss {excess:+.1%}" + f" over {len(own)} seeds" * (len(own) > 1)
        elif ours.loss is not None:
            note += "; loss not compared"
        flags = {"is_bound": bool(fastest.stopped), "loses_accuracy": excess > LOSS_TOLERANCE}
        return Result(title, fastest.seconds / ours.seconds, target, note, **flags)


def race(workload, method):
    workload = workload.shrunk(method.shrink)
    entries = {one.__name__: (one, workload) for one in (*workload.contenders, *workload.reported)}
    return race_of(entries, len(workload.contenders), method)


@contextmanager
def race_of(entries, n_judged, method):
    """Each named pair of a contender and a workload, warmed up in a process of its own."""
    with ExitStack() as processes:
        entrants = [
            Entrant(name, processes.enter_context(Isolated(Trial, *entry)))
            for name, entry in entries.items()
        ]
        for entrant in entrants:
            try:
                is_ours = entrant is entrants[0]
                entrant.process.wait(method.cap * (PATIENCE if is_ours else 1))
            except StoppedError as error:
                # Two trees on some of the rows cannot take longer than the whole fit.
                entrant.stopped = StoppedError(f"{error} in the warm-up", error.seconds)
        yield Race(entrants, n_judged, method)


def duration(seconds):
    if seconds < 1e-3:
        return f"{seconds * 1e6:.0f} us"
    return f"{seconds * 1e3:.3g} ms" if seconds < 0.1 else f"{seconds:.2f} s"
