"""The columns that a file must have to suit a model, or to validate one in training."""

from dataclasses import dataclass, replace
from typing import Any

from hedgerow._data import Feature, Schema, Targets, agree_schema, agree_targets, as_table
from hedgerow._model import model_of
from hedgerow.interfaces import SingleRank, Task
from hedgerow_io.reading.file_data import TIME_AND_EVENT, FileData


@dataclass(frozen=True)
class Shape:
    schema: Schema
    targets: Targets

    @property
    def label_names(self) -> list[str]:
        """The columns of a file that hold the labels, unless flags name others."""
        if self.targets.task == "survival":
            return TIME_AND_EVENT
        return list(self.targets.names or self.targets.column_names)

    @classmethod
    def of_model(cls, model: Any) -> "Shape":
        return cls(model_of(model).schema, model_of(model).targets)

    @classmethod
    def of_dataset(cls, data: FileData, classify: bool, task: Task | None = None) -> "Shape":
        """The schema and targets that a model trained on `data` will have.

        `task` is the estimator's, if the labels have no say in it.
        """
        alone = SingleRank()
        schema, _ = agree_schema(as_table(data.features), data.categorical, alone, "row")
        targets = agree_targets(data.targets, classify, alone)
        return cls(schema, replace(targets, task=task or targets.task))

    @property
    def labels(self) -> list[Feature]:
        """The target columns, with the classes as their categories."""
        classes = () if self.targets.classes is None else tuple(self.targets.classes.tolist())
        is_text = any(isinstance(label, str) for label in classes)
        return [
            Feature(name, "text" if is_text else "number", classes) for name in self.label_names
        ]
