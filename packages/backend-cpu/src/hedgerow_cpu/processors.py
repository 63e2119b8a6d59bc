"""Which instructions kernels are compiled to: all of this processor's, or only portable ones.

A process keeps to one of the two, since their kernels pass vectors to each other differently.
"""

from functools import cache
from typing import Any, Final

from numba.core.codegen import JITCPUCodegen
from numba.core.registry import cpu_target

_LEVEL: Final = "x86-64-v3"

#: What that level adds to every x86-64 processor, by LLVM's names.
_LEVEL_FEATURES: Final = (
    "avx avx2 bmi bmi2 cx16 f16c fma lzcnt movbe popcnt sahf sse3 sse4.1 sse4.2 ssse3 xsave"
)


class _PortableCodegen(JITCPUCodegen):  # type: ignore[misc]
    def _get_host_cpu_name(self) -> str:
        return _LEVEL

    def _get_host_cpu_features(self) -> str:
        return ""


def native_codegen() -> Any:
    """Return numba's own code generator, which the user's functions are compiled with too."""
    return cpu_target.target_context.codegen()


@cache
def portable_codegen() -> Any:
    """Return a code generator for the common level, or None if this processor is below it."""
    _, _, features = native_codegen().magic_tuple()
    has_level = {f"+{name}" for name in _LEVEL_FEATURES.split()} <= set(features.split(","))
    return _PortableCodegen("hedgerow.portable") if has_level else None
