"""The errors that Hedgerow raises on purpose. Each message names the cause."""


class HedgerowError(Exception):
    """The base of Hedgerow's own errors."""


class DataError(HedgerowError, ValueError):
    """The features, labels or weights cannot be used."""


class ParameterError(HedgerowError, ValueError):
    """A parameter is out of range, or does not fit the data or another parameter."""


class CheckpointMismatchError(ParameterError):
    """A checkpoint was made with other data or parameters."""


class ModelFileError(HedgerowError, ValueError):
    """A file is not a whole model that this release can read."""


class ExportError(HedgerowError, ValueError):
    """A format cannot express a model."""


class PluginError(HedgerowError, RuntimeError):
    """A plugin is missing or unusable."""


class CommunicationError(HedgerowError, RuntimeError):
    """Another rank aborted, was lost, or did not answer in time."""
