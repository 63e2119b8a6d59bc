"""The model as an exporter receives it, with everything that decides its predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from .dtypes import Floats, HostArray
from .objectives import Link, Task
from .trees import Trees


class FeatureCoding(Protocol):
    """How one column becomes the number that the trees compare."""

    @property
    def name(self) -> str | None:
        """The column's name, if the training data had names."""

    @property
    def kind(self) -> str:
        """``"number"``, ``"text"``, ``"empty"``, or a kind of time, which counts in seconds."""

    @property
    def categories(self) -> tuple[Any, ...]:
        """The categories by code. Other values are missing, unless the feature `takes_codes`."""

    @property
    def takes_codes(self) -> bool:
        """Whether values are already category codes. The last stands for any out of range."""

    @property
    def truncates_codes(self) -> bool:
        """Whether such a code loses its fraction towards zero, and not downwards."""

    def position_of_text(self, text: str) -> float:
        """Return the code of a text, or of the one category that it is a spelling of, or NaN."""


@dataclass(frozen=True, eq=False)
class PortableModel:
    """A model to export. It predicts ``link((base_margin + leaves) * scale + centre)``."""

    features: Sequence[FeatureCoding]
    #: By feature, the categories that its column's dtype declares, if known. Some may never occur.
    declared_categories: Mapping[int, HostArray]
    task: Task
    target_names: tuple[str, ...] | None
    classes: HostArray | None  #: if binary (the output is for the second class) or multiclass
    shape: tuple[int, ...]  #: the shape of one row's prediction

    #: The trees up to the best round. Trees with scalar leaves add to the outputs in turn.
    trees: Trees
    is_forest: bool  #: if so the leaves are averaged, not summed
    base_margin: HostArray  #: (outputs,) float32
    scale: Floats  #: (outputs,)
    centre: Floats  #: (outputs,)
    link: Link  #: An exporter should raise `ExportError` for a link that it lacks.

    #: Quantile levels. If there are several, each target's outputs are sorted to match their order.
    quantiles: tuple[float, ...]

    objective: str  #: the objective's name
    parameters: Mapping[str, Any]

    # Only the ONNX exporter is given a model with any of these. Others are refused beforehand.
    #: Whether each row's own margin must be added before the link.
    takes_base_margin: bool = False
    #: Numbers that mean a missing value in the features of plain numbers, such as -999.
    missing_numbers: tuple[float, ...] = ()
    #: Whether a plain number within 1e-35 of zero is missing too, as it may be in LightGBM.
    zero_is_missing: bool = False
    #: Whether each target has two outputs: a mean, and the logarithm of a standard deviation.
    has_spread: bool = False
    #: The probability above which a binary or multilabel classifier predicts a label.
    threshold: float = 0.5
