"""What a plugin may import: the interfaces between the core, back ends and communicators."""

from . import numerics
from .arrays import ArrayOps
from .backend import (
    ColumnOrders,
    Mixture,
    TreeBackend,
    pack_gradients,
)
from .bins import Cuts, FeatureBins
from .collective import Collective, Reduction, SingleRank
from .dtypes import (
    INDEX,
    MAX_FOREST_TREES,
    MAX_ROWS,
    SUM,
    VALUE,
    WORD,
    Array,
    Features,
    Flags,
    Floats,
    HostArray,
    Indices,
    Sums,
    Words,
)
from .errors import (
    CheckpointMismatchError,
    CommunicationError,
    DataError,
    ExportError,
    HedgerowError,
    ModelFileError,
    ParameterError,
    PluginError,
)
from .exporter import FeatureCoding, PortableModel
from .fused import GrownTrees, Growth, LeafQuantiles, PlainRounds
from .histograms import HistogramPlan, Histograms
from .hooks import INTERFACE_VERSION, Execution, Plugin, hookimpl
from .journal import Journal
from .launcher import (
    Assignment,
    Batches,
    DivisibleBatches,
    FitObservers,
    ForScheduler,
    Launcher,
    ModelColumns,
    Outcome,
    Outcomes,
    Parts,
    Selection,
)
from .objectives import Finishing, LabelledRows, LabelRule, Link, Metric, Objective, Task
from .predictors import Predictor
from .rows import BinnedRows, RowSearch
from .sources import Batch, Roles, Source, SourceRequest
from .splits import (
    POWER_ITERATIONS,
    RELATIVE_GAIN_FLOOR,
    SplitCandidates,
    SplitEvaluator,
    SplitRules,
    SplitSearch,
)
from .stepwise import StepwiseCollective
from .tables import BinnedTable, BinningBackend, HostBins, HostTable
from .trees import LEAF, VOTE_SCALE, Trees
from .watching import is_watched

__all__ = [
    "INDEX",
    "INTERFACE_VERSION",
    "LEAF",
    "MAX_FOREST_TREES",
    "MAX_ROWS",
    "POWER_ITERATIONS",
    "RELATIVE_GAIN_FLOOR",
    "SUM",
    "VALUE",
    "VOTE_SCALE",
    "WORD",
    "Array",
    "ArrayOps",
    "Assignment",
    "Batch",
    "Batches",
    "BinnedRows",
    "BinnedTable",
    "BinningBackend",
    "CheckpointMismatchError",
    "Collective",
    "ColumnOrders",
    "CommunicationError",
    "Cuts",
    "DataError",
    "DivisibleBatches",
    "Execution",
    "ExportError",
    "FeatureBins",
    "FeatureCoding",
    "Features",
    "Finishing",
    "FitObservers",
    "Flags",
    "Floats",
    "ForScheduler",
    "GrownTrees",
    "Growth",
    "HedgerowError",
    "HistogramPlan",
    "Histograms",
    "HostArray",
    "HostBins",
    "HostTable",
    "Indices",
    "Journal",
    "LabelRule",
    "LabelledRows",
    "Launcher",
    "LeafQuantiles",
    "Link",
    "Metric",
    "Mixture",
    "ModelColumns",
    "ModelFileError",
    "Objective",
    "Outcome",
    "Outcomes",
    "ParameterError",
    "Parts",
    "PlainRounds",
    "Plugin",
    "PluginError",
    "PortableModel",
    "Predictor",
    "Reduction",
    "Roles",
    "RowSearch",
    "Selection",
    "SingleRank",
    "Source",
    "SourceRequest",
    "SplitCandidates",
    "SplitEvaluator",
    "SplitRules",
    "SplitSearch",
    "StepwiseCollective",
    "Sums",
    "Task",
    "TreeBackend",
    "Trees",
    "Words",
    "hookimpl",
    "is_watched",
    "numerics",
    "pack_gradients",
]
