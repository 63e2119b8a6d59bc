"""The distributions of a logarithm of time around its median, in standard units."""

from abc import ABC, abstractmethod
from typing import Final

import numpy as np

from hedgerow.interfaces import Floats

from .hosted import HostMath

LOG_ROOT_TWO_PI: Final = 0.9189385332046728
LOG_LN2: Final = -0.36651292058166435

#: Mills' ratio times z + 4, as a series in (z - 4) / (z + 4), highest power first. It is the
#: interpolant at Chebyshev's points, which a test holds against SciPy.
_MILLS_SERIES: Final = (
    -6.131334597931097e-08,
    -2.1556632801596272e-07,
    4.273920479279598e-07,
    2.2198455553734684e-06,
    -1.3273848756063287e-06,
    -1.4473807434449942e-05,
    1.6429518214672018e-06,
    8.786039681527462e-05,
    -4.7253276600139e-06,
    -0.0005791780893550193,
    0.0003342315838494868,
    0.004087834821997062,
    -0.008722293670289677,
    -0.01890044826974052,
    0.15139176222178685,
    -0.4675409631450896,
    0.9704095548691263,
    -1.5237709108175417,
    1.893219063308485,
)


class Noise(HostMath, ABC):
    #: Beyond these, a loss goes on as a straight line, so that no row's gradient drowns the rest.
    limits = (-30.0, 30.0)

    @abstractmethod
    def log_density(self, z: Floats) -> Floats: ...

    @abstractmethod
    def slope_and_curvature(self, z: Floats) -> tuple[Floats, Floats]:
        """Return the first and second derivatives of the negative log density."""

    @abstractmethod
    def log_above(self, z: Floats) -> Floats:
        """Return the logarithm of the chance of a larger value."""

    def log_below(self, z: Floats) -> Floats:
        return self.log_above(-z)

    def log_between(self, low: Floats, high: Floats) -> Floats:
        """Return the log chance of a value in between, from the nearer and so more exact tail."""
        is_late = low > 0
        larger = np.where(is_late, self.log_above(low), self.log_below(high))
        smaller = np.where(is_late, self.log_above(high), self.log_below(low))
        return larger + self.log_complement(larger - smaller)


class _Normal(Noise):
    def log_density(self, z: Floats) -> Floats:
        return -0.5 * z * z - LOG_ROOT_TWO_PI

    def slope_and_curvature(self, z: Floats) -> tuple[Floats, Floats]:
        return z, np.ones_like(z)

    def log_above(self, z: Floats) -> Floats:
        size = abs(z)
        ratio = np.polyval(_MILLS_SERIES, (size - 4) / (size + 4)) / (size + 4)
        density = self.log_density(z)
        is_late = z > 0
        logs = self.log(np.where(is_late, ratio, 1 - ratio * self.exp(density)))
        return logs + density * is_late


class _Logistic(Noise):
    def log_density(self, z: Floats) -> Floats:
        return z + 2 * self.log_above(z)

    def slope_and_curvature(self, z: Floats) -> tuple[Floats, Floats]:
        odds = self.exp(-abs(z))
        return np.sign(z) * (1 - odds) / (1 + odds), 2 * odds / ((1 + odds) * (1 + odds))

    def log_above(self, z: Floats) -> Floats:
        return -np.maximum(z, 0.0) - self.log(1 + self.exp(-abs(z)))


class _Extreme(Noise):
    """The logarithm of a Weibull time."""

    limits = (-30.0, 8.0)

    def log_density(self, z: Floats) -> Floats:
        return z + LOG_LN2 + self.log_above(z)

    def slope_and_curvature(self, z: Floats) -> tuple[Floats, Floats]:
        hazard = -self.log_above(z)
        return hazard - 1, hazard

    def log_above(self, z: Floats) -> Floats:
        return -self.exp(z + LOG_LN2)

    def log_below(self, z: Floats) -> Floats:
        return self.log_complement(-self.log_above(z))


NOISES: Final[dict[str, type[Noise]]] = {
    "normal": _Normal,
    "logistic": _Logistic,
    "extreme": _Extreme,
}
