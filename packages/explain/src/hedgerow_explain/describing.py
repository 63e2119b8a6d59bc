"""What `describe` says about a model."""

from textwrap import wrap
from typing import Any, Final

import numpy as np

from hedgerow import Model
from hedgerow.toolkit import counted
from hedgerow.toolkit.models import (
    KIND_WORDS,
    Feature,
    default_parameters,
    feature_importances,
    levels,
    model_of,
    target_importances,
)

from .arguments import checked_limit
from .curves import curves_of
from .layout import Description, Section
from .words import joined, percent, shortened, target_labels

TASK_WORDS: Final = {
    "regression": "regression",
    "binary": "binary classification",
    "multiclass": "multiclass classification",
    "multilabel": "multi-label classification",
    "ranking": "ranking",
    "survival": "survival",
}
_CURVE_ROUNDS: Final = 11
_FEATURES_PER_TARGET: Final = 3
_LINE: Final = 70
_SHOWN_APART: Final = ("objective", "blend", "interaction_constraints", "derived_features")


def describe(model: Any, *, max_rows: int | None = 20) -> Description:
    """Return a summary of a model or a fitted estimator: its task, columns, curve and importances.

    The result is a string, which a notebook shows as HTML. The tables of columns and of targets
    stop after `max_rows` rows; None lists them all.
    """
    fitted, max_rows = model_of(model), checked_limit("max_rows", max_rows)
    sections = [overview(fitted), column_table(fitted, max_rows)]
    if fitted.aggregation == "sum":
        sections.append(_training_curve(fitted))
    if len(target_labels(fitted)) > 1:
        sections.append(target_table(fitted, max_rows))
    return Description.of(sections)


def overview(model: Model) -> Section:
    """Return the table of a model's task, size and parameters."""
    targets = model.targets
    rows = [("Task", TASK_WORDS[targets.task])]
    if targets.classes is None:
        rows.append((f"Targets ({targets.n_columns:,})", joined(target_labels(model), _LINE)))
    else:
        rows += [("Target", shortened(name)) for name in targets.names or ()]
        rows.append(
            (f"Classes ({len(targets.classes):,})", joined(targets.classes.tolist(), _LINE))
        )
    if model.aggregation == "sum":
        rows.append(("Objective", shortened(model.parameters.get("objective") or model.link)))
        rounds = f"{model.n_rounds:,}"
        if model.best_iteration is not None:
            rounds += f", of which early stopping kept the first {model.used_rounds:,}"
        rows.append(("Rounds", rounds))
    trees = model.rounds(0, model.used_rounds)
    size = (
        f"{counted(len(trees.values), 'leaf', 'leaves')} and depth up to {len(levels(trees)) - 1}"
    )
    rows.append(("Trees", f"{len(trees):,}, with {size}"))
    if (score := model.oob_score) is not None:
        measure = "R2" if targets.task == "regression" else "accuracy"
        rows.append(("Out-of-bag score", f"{score:.4g} ({measure})"))
    if model.validation is not None:
        lines = [line for own in model.validation.sentences() for line in wrap(own, _LINE)]
        rows += _titled("Held out", lines)
    if chosen := (model.resolved or {}).get("interaction_constraints", {}):
        rows += _titled("Clocks", _clocks(model, chosen))
    schema = model.schema
    names = {number: own.name for number, (_, own) in schema.derived_features.items()}
    combined = [names.pop(number) for number in schema.combined_features]
    if names:
        unused = "left out by the pilots: " * (chosen.get("derived") == "none")
        rows += _titled(
            "Derived features", wrap(unused + joined([*names.values()], 4 * _LINE), _LINE)
        )
    if combined:
        rows += _titled("Combinations", wrap(joined(combined, 4 * _LINE), _LINE))
    if markers := model.schema.missing_markers:
        rows.append(("Read as missing", joined(markers, _LINE)))
    if model.needs_offsets:
        rows.append(("Base margin", "the user's, which prediction needs too"))
    return Section(model.estimator, (), rows + _parameter_rows(model))


def _parameter_rows(model: Model) -> list[tuple[str, str]]:
    """Return rows for the parameters that the user changed, and those that the fit chose."""
    defaults = default_parameters(model.estimator)
    changed = [
        f"{name}={shortened(repr(value), _LINE - len(name))}"
        for name, value in model.given_parameters().items()
        # By spelling, since max_features=1 is not max_features=1.0.
        if name != "objective" and repr(value) != repr(defaults.get(name))
    ]
    resolved = {k: v for k, v in (model.resolved or {}).items() if k not in _SHOWN_APART}
    parts = {"Parameters": changed, "Automatic": _settings(resolved)}
    for number, member in enumerate(model.blend, 1):
        own = {name: value for name, value in member.items() if resolved.get(name) != value}
        parts[f"Blend, member {number}"] = _settings(own) or ["as above"]
    return [row for title, lines in parts.items() for row in _titled(title, lines)]


def _titled(title: str, lines: list[str]) -> list[tuple[str, str]]:
    """Return a row for each line, with the title beside the first."""
    return [("" if at else title, line) for at, line in enumerate(lines)]


def _clocks(model: Model, constraints: Any) -> list[str]:
    """Return a line on what the pilots did with the columns that only tell the time, if any."""
    allowed, schema = {column for group in constraints["only"] for column in group}, model.schema
    names = [
        schema.label(at) for at, own in enumerate(schema.columns) if (own.name or at) not in allowed
    ]
    first = constraints.get("rounds")
    use = f"used from round {first}" if first else "left out"
    use += ", but for the calendar" * (constraints.get("derived") == "calendar")
    return [f"{joined(names, _LINE // 2)}, {use}"] if names else []


def _settings(values: dict[str, Any]) -> list[str]:
    text = ", ".join(f"{name}={shortened(repr(values[name]))}" for name in sorted(values))
    return wrap(text, _LINE, break_on_hyphens=False)


def column_table(model: Model, max_rows: int | None) -> Section:
    """Return the table of the columns, with the most important first."""
    shares, columns = feature_importances(model), model.schema.columns
    order = np.argsort(-shares, kind="stable").tolist()
    listed = order[:max_rows]
    rest = order[len(listed) :]
    rows = [
        (shortened(model.schema.label(at)), _contents(columns[at]), shares[at]) for at in listed
    ]
    n_categorical = sum(bool(own.categories) and not own.is_open for own in columns)
    title = f"Columns ({len(columns):,}, of which {n_categorical:,} categorical)"
    note = f"and {len(rest):,} more, with {percent(shares[rest].sum())} of the gain"
    return Section(title, ("column", "holds", "share of the gain"), rows, note if rest else "")


def _training_curve(model: Model) -> Section:
    curves = curves_of(model)
    if not curves:
        return Section("Training curve", (), [], "None was recorded: that takes an eval_set.")
    first = max(min(curve.values) for curve in curves)
    rounds = set(np.linspace(first, model.n_rounds - 1, _CURVE_ROUNDS).round().astype(int).tolist())
    if model.best_iteration in curves[0].values:
        rounds.add(model.best_iteration)
    rows = [
        [
            f"{at} (best)" if at == model.best_iteration else str(at),
            *(f"{curve.values[at]:.6g}" for curve in curves),
        ]
        for at in sorted(rounds)
    ]
    header = ["round", *(f"{shortened(curve.data)} {shortened(curve.metric)}" for curve in curves)]
    return Section("Training curve", header, rows)


def target_table(model: Model, max_rows: int | None) -> Section:
    """Return the table of the columns that matter most to each target or class."""
    labels = target_labels(model)
    n_ranks = min(_FEATURES_PER_TARGET, len(model.schema))
    rows = []
    for label, shares in zip(labels[:max_rows], target_importances(model), strict=False):
        leading = [
            f"{percent(shares[at]):>6} {shortened(model.schema.label(at), 24)}"
            if shares[at]
            else ""
            for at in np.argsort(-shares, kind="stable")[:n_ranks].tolist()
        ]
        rows.append([shortened(label, 24), *leading])
    noun = "target" if model.targets.classes is None else "class"
    note = f"and {len(labels) - len(rows):,} more" if len(rows) < len(labels) else ""
    header = (noun, "first", "second", "third")[: n_ranks + 1]
    return Section(f"Importances per {noun}", header, rows, note)


def _contents(column: Feature) -> str:
    if column.is_open:
        spelled = f"{'dates' if column.is_date else 'numbers'} as text, {column.spelling}"
        return spelled if column.spelling else "free text"
    if not column.categories:
        return KIND_WORDS[column.kind]
    return counted(len(column.categories), "category", "categories")
