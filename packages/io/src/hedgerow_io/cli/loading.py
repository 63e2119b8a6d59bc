"""Opening the model that a command was given."""

from dataclasses import replace
from pathlib import Path

import click

import hedgerow
from hedgerow.interfaces import Roles
from hedgerow_io.cli import fitting

NO_FOREST_MARGIN = "--base-margin is for boosting: a forest has no margin to add to."


def load_model(path: Path, backend: str | None, base_margin: tuple[str, ...]) -> hedgerow.Model:
    """Return the model, or raise before any data is read if --base-margin does not suit it."""
    model = hedgerow.Model.load(path, backend=backend)
    if model.needs_offsets and not base_margin:
        raise click.ClickException(
            f"{path} was trained with a base margin, and its results are wrong without one. Pass "
            "--base-margin COL, or --base-margin 0 for the trees alone."
        )
    if base_margin and model.aggregation == "mean":
        raise click.ClickException(NO_FOREST_MARGIN)
    return model


def roles_to_score(roles: Roles, model: hedgerow.Model) -> Roles:
    """Return the roles with a survival model's usual columns. Raise if they suit another task."""
    if model.targets.task == "survival" and not roles.target:
        roles = replace(roles, time=roles.time or ("time",), event=roles.event or ("event",))
    fitting.implied_task(roles, model.targets.task)
    return roles
