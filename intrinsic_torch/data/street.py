"""A generated street under a moving sun, with clouds, camera gain, traffic and exact ground truth."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

# Positions are shares of the picture: x to the right, y downwards.
BUILDINGS = [
    (0.03, 0.22, 0.30),
    (0.34, 0.52, 0.46),
    (0.66, 0.80, 0.24),
    (0.86, 0.98, 0.38),
]  # left, right, tall
BUILDING_FOOT = 0.24
TREES = [(0.28, 0.30, 0.045), (0.60, 0.29, 0.04), (0.14, 0.80, 0.05), (0.72, 0.82, 0.055)]  # x, y, radius
LANES = [(0.46, -1), (0.61, 1)]  # y, direction
KERB_SPACES = [(0.2, 0.70), (0.5, 0.70), (0.85, 0.70)]
PAINTS = [(0.75, 0.12, 0.1), (0.9, 0.9, 0.88), (0.1, 0.1, 0.12), (0.15, 0.25, 0.6), (0.85, 0.7, 0.15)]
FAINT_PAINT = (0.5, 0.5, 0.51)  # Within a fifth of the asphalt's brightness.
SKYLIGHT, SUNLIGHT = (0.46, 0.5, 0.58), (0.58, 0.54, 0.44)


@dataclass(frozen=True)
class StreetFrame:
    """One frame and its truth. Up to noise and rounding, `image / 255 = gain · illumination · surfaces`."""

    image: np.ndarray
    """(H, W, 3) uint8."""
    surfaces: np.ndarray
    """The reflectance with the vehicles on it: what perfect normalising shows."""
    illumination: np.ndarray
    gain: float
    foreground: np.ndarray


class Street:
    """`count` frames spread over `days` days. Frames are rendered on demand, so any length fits in memory.

    Each day has its own weather and traffic, and a slightly different path of the sun.

    >>> street = Street(count=10, height=48, width=64)
    >>> street[3].image.shape, street.reflectance.shape
    ((48, 64, 3), (48, 64, 3))
    """

    def __init__(
        self,
        count: int = 240,
        height: int = 120,
        width: int = 160,
        *,
        days: float = 1.0,
        traffic: int = 4,
        noise: float = 1.5,
        seed: int = 0,
    ) -> None:
        """`traffic` is the number of moving vehicles, and `noise` is the sensor's, in grey levels."""
        self.count, self.days, self.traffic, self.noise, self.seed = count, days, traffic, noise, seed
        self._y = ((torch.arange(height) + 0.5) / height)[:, None]
        self._x = ((torch.arange(width) + 0.5) / width)[None, :]
        self._surfaces = self._paint_street()
        self.reflectance = self._surfaces.numpy()

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> StreetFrame:
        if not 0 <= index < self.count:
            raise IndexError(index)
        day, hour = divmod(self.days * index / self.count, 1.0)
        phases = self._random(1, int(day)).uniform(0, 2 * math.pi, 6)
        illumination = self._light(hour, phases)
        random = self._random(2, index)
        gain = math.exp(0.15 * math.sin(17 * hour + phases[5]) + 0.03 * random.normal())
        surfaces, foreground = self._add_vehicles(index, int(day), hour)
        noise = torch.from_numpy(random.standard_normal(surfaces.shape, np.float32))
        image = (255 * gain * illumination * surfaces).add_(noise, alpha=self.noise).round_().clamp_(0, 255)
        return StreetFrame(
            image.to(torch.uint8).numpy(), surfaces.numpy(), illumination.numpy(), gain, foreground.numpy()
        )

    def images(self) -> Iterator[np.ndarray]:
        """The footage alone, a frame at a time."""
        return (self[index].image for index in range(self.count))

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, *stream])

    def _box(self, left: float, right: float, top: float, bottom: float) -> Tensor:
        return ((self._x >= left) & (self._x < right)) & ((self._y >= top) & (self._y < bottom))

    def _paint_street(self) -> Tensor:
        random, x, y = self._random(0), self._x, self._y
        size = (len(y), x.shape[1])
        surfaces = torch.tensor((0.3, 0.45, 0.2)).repeat(*size, 1)
        surfaces[self._box(0, 1, 0.26, 0.79)] = torch.tensor((0.62, 0.6, 0.56))
        surfaces[self._box(0, 1, 0.26, 0.79) & (((x * 25) % 1 < 0.12) | ((y * 20) % 1 < 0.12))] *= 0.8
        surfaces[self._box(0, 1, 0.39, 0.75)] = 0.42
        surfaces[self._box(0, 1, 0.53, 0.545) & ((x * 9) % 1 < 0.55)] = 0.78
        surfaces[self._box(0.56, 0.64, 0.39, 0.66) & ((y * 22) % 1 < 0.5)] = 0.78
        for left, right, _ in BUILDINGS:
            walls = self._box(left, right, 0.02, BUILDING_FOOT)
            surfaces[walls] = torch.tensor((0.6, 0.45, 0.38)) * float(random.uniform(0.7, 1.25))
            surfaces[walls & (((x - left) * 24) % 1 > 0.5) & ((y * 18) % 1 > 0.5)] *= 0.45
        for tree_x, tree_y, radius in TREES:
            surfaces[torch.hypot(x - tree_x, 0.75 * (y - tree_y)) < radius] = torch.tensor((0.17, 0.33, 0.14))
        for cells, strength in ((8, 0.04), (30, 0.04), (120, 0.04)):
            grain = torch.from_numpy(random.standard_normal((1, 1, cells, cells), np.float32))
            surfaces *= (strength * F.interpolate(grain, size, mode="bilinear")).exp()[0, 0, ..., None]
        return surfaces

    def _light(self, hour: float, phases: np.ndarray) -> Tensor:
        """Skylight everywhere, plus sunlight wherever no building, tree or cloud is in its way."""
        x, y = self._x, self._y
        angle = 2.2 * (hour - 0.5)
        length = (1.0 + 0.6 * angle**2) * (1 + 0.04 * math.sin(phases[0]))
        across, down = length * math.sin(angle), length * math.cos(angle)
        depth = (y - BUILDING_FOOT) / down
        inside = []  # How far each pixel lies inside each shadow.
        for left, right, tall in BUILDINGS:
            sideways = (right - left) / 2 - (x - across * depth - (left + right) / 2).abs()
            inside.append(torch.minimum(sideways, torch.minimum(depth, tall - depth)))
        for tree_x, tree_y, radius in TREES:
            inside.append(radius - torch.hypot(x - tree_x - 0.09 * across, 0.75 * (y - tree_y - 0.09 * down)))
        sunlit = torch.sigmoid(-400 * torch.stack(inside).amax(0))
        overcast = math.sin(11 * hour + phases[1]) + 0.6 * math.sin(29 * hour + phases[2]) - 0.7
        drifting = torch.sin(3 * x + 40 * hour + phases[3]) * torch.sin(2 * y + 23 * hour + phases[4])
        sun = sunlit * torch.sigmoid(-4 * overcast - 1.5 * drifting)
        evening = torch.tensor((1.0, 1 - 0.1 * angle**2, 1 - 0.3 * angle**2))
        return torch.tensor(SKYLIGHT) + sun[..., None] * (torch.tensor(SUNLIGHT) * evening)

    def _add_vehicles(self, index: int, day: int, hour: float) -> tuple[Tensor, Tensor]:
        surfaces = self._surfaces.clone()
        foreground = torch.zeros(surfaces.shape[:2], dtype=torch.bool)
        vehicles = []
        for vehicle in range(self.traffic):
            y, direction = LANES[vehicle % 2]
            speed, start = self._random(3, vehicle).uniform((0.015, 0), (0.06, 2.5))
            lap, travelled = divmod(start + speed * index, 2.5)
            vehicles.append((0.5 + direction * (travelled - 1.25), y, self._random(4, vehicle, int(lap))))
        for space, (x, y) in enumerate(KERB_SPACES if self.traffic else []):
            random = self._random(5, space, day)
            if 0 <= hour - random.uniform(0, 0.8) < random.uniform(0.1, 0.25):
                vehicles.append((x, y, random))
        for x, y, random in vehicles:
            paint = [*PAINTS, FAINT_PAINT][random.integers(len(PAINTS) + 1)]
            half = random.uniform(0.04, 0.07)
            body = self._box(x - half, x + half, y - 0.035, y + 0.035)
            surfaces[body] = torch.tensor(paint)
            if paint != FAINT_PAINT:
                surfaces[self._box(x - half / 2, x + half / 2, y - 0.025, y + 0.005)] *= 0.5
            foreground |= body
        return surfaces, foreground
