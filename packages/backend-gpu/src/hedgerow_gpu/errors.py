"""The errors of a missing, mismatched or full GPU. Each message says what to do."""

from hedgerow.interfaces import HedgerowError, PluginError


class CupyError(PluginError):
    """CuPy or its compiler is missing, or does not match the driver or the device."""


class NoDriverError(PluginError):
    """The machine has no working NVIDIA driver."""


class NoDeviceError(PluginError):
    """The driver shows this process no GPU."""


class DeviceMemoryError(HedgerowError, MemoryError):
    """The job does not fit the GPU's memory."""
