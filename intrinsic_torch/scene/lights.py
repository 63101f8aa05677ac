"""The lights that a scene has seen, and the projection of a frame onto their eigenspace."""

from typing import NamedTuple

import torch
from torch import Tensor

from intrinsic_torch.images.filters import double, sampled
from intrinsic_torch.scene.eigenspace import IlluminationEigenspace

DIMENSION = 12
SAMPLES = 1200  # The places at which lights are compared.
INDEPENDENT_SAMPLES = 60  # Neighbouring places err together, so the evidence is worth only this many.
EXTRAPOLATION = 1.3  # How far a coordinate may go beyond those of the stored lights.
HALF_LIFE = 64  # A light's claim to its place halves while this many new ones arrive.


def thumbnails(lights: Tensor) -> Tensor:
    """(B, C, n) samples of (B, C, h, w) planes."""
    return sampled(lights, SAMPLES).flatten(2)


def robust_fit(samples: Tensor, patterns: Tensor) -> tuple[Tensor, Tensor]:
    """Explain (B, C, n) samples by (K, C, n) patterns and a gain for each channel, ignoring outliers.

    The patterns' (B, K) coefficients have a prior of unit variance. The gains are (B, C, 1, 1).
    """
    (_, channels, count), dimension = samples.shape, len(patterns)
    constants = torch.eye(channels, dtype=samples.dtype, device=samples.device)[..., None]
    design = torch.cat([patterns, constants.expand(-1, -1, count)])
    flat = design.flatten(1)
    prior = torch.diag((torch.arange(len(design), device=flat.device) < dimension) + 1e-6)
    left = samples - samples.median(2, keepdim=True).values
    # Where the light varies, a large error is expected until the patterns have been fitted.
    variance = patterns.square().sum(0).mean(0)
    for doubt in (8.0, 1.0, 0.25):
        errors = left.square().mean(1, keepdim=True)
        # From the lower third, so that objects may cover more than half of the frame.
        scale = 16 * errors[..., ::5].kthvalue(count // 15 + 1, keepdim=True).values + 1e-3
        tolerated = torch.add(scale, variance, alpha=doubt)
        weighted = (design * (tolerated / (tolerated + errors)).square_()[:, None]).flatten(2)
        normal = weighted @ flat.T + prior * scale * (channels * count / INDEPENDENT_SAMPLES / 8)
        solution = torch.linalg.solve_ex(normal, weighted @ samples.flatten(1)[..., None]).result[..., 0]
        left = samples - (solution @ flat).view_as(samples)
    return solution[:, :dimension], solution[:, dimension:, None, None]


def robust_gain(ratios: Tensor) -> Tensor:
    """The (B, C, 1, 1) offsets of log ratios, whatever objects they hold."""
    samples = thumbnails(ratios)
    return robust_fit(samples, samples[:0])[1]


class _Basis(NamedTuple):
    images: Tensor
    """The mean light, then the components, each scaled to its standard deviation. None has any gain."""
    samples: Tensor
    least: Tensor
    greatest: Tensor


class Lights:
    """(N, C, h, w) log `images` of light, gain included, at half the working size.

    `serials` counts the new lights that `update` had met up to each.
    """

    def __init__(self, images: Tensor, serials: list[int]) -> None:
        self.images, self.serials = _storable(images), list(serials)
        self._room = self.images  # With spare places, so that a new light does not copy all the others.
        self._basis: _Basis | None = None
        self._eigenspace: IlluminationEigenspace | None = None

    def __len__(self) -> int:
        return len(self.images)

    def project(self, ratios: Tensor) -> tuple[Tensor, Tensor]:
        """The light in (B, C, h, w) log ratios of frames to the reflectance: its pattern, and its gain."""
        images, samples, least, greatest = self._basis = self._basis or self._fit_basis()
        coordinates, gains = robust_fit(thumbnails(ratios) - samples[0], samples[1:])
        pattern = torch.addmm(images[0].flatten(), coordinates.clamp_(least, greatest), images[1:].flatten(1))
        return pattern.view_as(ratios), gains

    def eigenspace(self, size: tuple[int, ...]) -> IlluminationEigenspace:
        """The paper's: of the lights with their gain, as (h, w, C) images at the working `size`."""
        if self._eigenspace is None:
            images = double(self.images, size).permute(0, 2, 3, 1).contiguous()
            self._eigenspace = IlluminationEigenspace.fit(images)
        return self._eigenspace

    def add(self, image: Tensor, capacity: int) -> None:
        """Store a new (1, C, h, w) light. When full, it replaces one that is old or much like another."""
        serial, image = max(self.serials) + 1, _storable(image)
        if len(self) < capacity:
            if len(self._room) == len(self):
                self._room = torch.cat([self.images, self.images[: capacity - len(self)]])
            self._room[len(self)] = image[0]
            self.images, self.serials = self._room[: len(self) + 1], [*self.serials, serial]
        else:
            flat = self._patterns().flatten(1)
            distances = torch.cdist(flat, flat).cpu().fill_diagonal_(torch.inf)
            claims = 0.5 ** ((serial - torch.tensor(self.serials, dtype=torch.float32)) / HALF_LIFE)
            least = int((distances.topk(2, largest=False).values.sum(1) * claims).argmin())
            self.images[least], self.serials[least] = image[0], serial
        self._basis, self._eigenspace = None, None

    def _patterns(self) -> Tensor:
        samples = thumbnails(self.images)
        return samples - samples.mean(2, keepdim=True)

    def _fit_basis(self) -> _Basis:
        """The PCA is of thumbnails. Its components are blends of the lights, so they exist at any size."""
        space = IlluminationEigenspace.fit(self._patterns(), dimension=DIMENSION)
        whitened = space.coordinates / (space.eigenvalues.sqrt() + 1e-3)
        blends = torch.cat([torch.ones_like(whitened[:, :1]), whitened - whitened.mean(0)], 1) / len(self)
        images = (blends.T @ self.images.flatten(1)).view(-1, *self.images.shape[1:])
        images -= thumbnails(images).mean(2)[..., None, None]
        least, greatest = (EXTRAPOLATION * each for each in whitened.aminmax(dim=0))
        return _Basis(images, thumbnails(images), least, greatest)


def _storable(images: Tensor) -> Tensor:
    """Rounded as a scene file rounds them, so that saving changes no result."""
    return images.half().float()
