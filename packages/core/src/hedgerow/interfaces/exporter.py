"""What an exporter is given: all that decides a model's predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, TypeAlias

from .dtypes import Floats, HostArray
from .objectives import Task
from .trees import Trees

Link: TypeAlias = Literal["identity", "exp", "sigmoid", "softmax"]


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
        """Each is coded by its position. Other values are missing, unless it `takes_codes`."""

    @property
    def takes_codes(self) -> bool:
        """Whether values are positions already, and the last one stands for any out of range."""


@dataclass(frozen=True, eq=False)
class PortableModel:
    """A row's prediction is ``link((base_margin + its leaves) * scale + centre)``, in `shape`."""

    features: Sequence[FeatureCoding]
    #: By feature, what the type of the user's column lists, if known. Rows may have lacked some.
    declared_categories: Mapping[int, HostArray]
    task: Task
    target_names: tuple[str, ...] | None
    classes: HostArray | None  #: of a binary model, whose one output is the second, or multiclass
    shape: tuple[int, ...]  #: of one row's outputs

    #: Up to the best round. Trees with one value to a leaf add to the outputs in turn.
    trees: Trees
    is_forest: bool  #: if so the leaves are averaged, not summed
    base_margin: HostArray  #: (outputs,) float32
    scale: Floats  #: (outputs,)
    centre: Floats  #: (outputs,)
    link: Link

    #: If there are several, each target's outputs are then put in the order of these levels.
    quantiles: tuple[float, ...]

    objective: str  #: its name
    parameters: Mapping[str, Any]
