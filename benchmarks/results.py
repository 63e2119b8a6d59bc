"""Figures with their targets, and the table of them."""

import statistics
from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    title: str
    value: float | None  #: None if it was not measured
    target: float | None  #: None if the figure is only reported
    note: str = ""
    unit: str = "x"
    is_budget: bool = False  #: whether the target is the most allowed, not the least
    is_bound: bool = False  #: whether the true value is larger, since a peer was stopped
    loses_accuracy: bool = False

    @property
    def verdict(self):
        if self.value is None:
            return "not measured"
        if self.target is None:
            return ""
        reached = self.value <= self.target if self.is_budget else self.value >= self.target
        if self.loses_accuracy:
            return "MISSED (loss)" if reached else "MISSED"
        return "met" if reached else "undecided" if self.is_bound else "MISSED"

    def cells(self):
        value = target = ""
        if self.value is not None:
            value = f"{'> ' * self.is_bound}{self.value:.{2 if self.value < 20 else 1}f}{self.unit}"
        if self.target is not None:
            target = f"{'<=' if self.is_budget else '>='} {self.target:g}{self.unit}"
        return self.title, value, target, self.verdict, self.note


def geometric_mean(title, results, target):
    """Of several speeds. It is not measured unless all are, and loses accuracy if any does."""
    if missing := [result for result in results if result.value is None]:
        return Result(title, None, target, f"{len(missing)} of {len(results)} have no figure")
    values = [result.value for result in results]
    return Result(
        title,
        statistics.geometric_mean(values),
        target,
        f"of {len(values)}; the lowest is {min(values):.2f}x",
        is_bound=any(result.is_bound for result in results),
        loses_accuracy=any(result.loses_accuracy for result in results),
    )


def print_table(results):
    rows = [("", "Figure", "Target", "", ""), *(result.cells() for result in results)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print()
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip(), flush=True)
