"""The illumination eigenspace of Matsushita et al.: PCA, and exact eigenvalue-weighted L1 lookup."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from intrinsic_torch.devices import cache_sized, full_precision
from intrinsic_torch.errors import InputError
from intrinsic_torch.scene.lookup import L1Index

EXACT_PCA_LIMIT = 2048  # The Gram matrix costs count², so longer stacks take a randomised SVD.


class IlluminationEigenspace(nn.Module):
    """The leading principal components of a stack of images, and the coordinates of each image.

    >>> lights = torch.rand(20, 3, 8, 8)
    >>> space = IlluminationEigenspace.fit(lights, ratio=0.99)
    >>> space.nearest(space.project(lights[4:6])).tolist()
    [4, 5]
    """

    mean: Tensor
    components: Tensor
    eigenvalues: Tensor
    coordinates: Tensor
    total_variance: Tensor

    def __init__(
        self,
        mean: Tensor,
        components: Tensor,
        eigenvalues: Tensor,
        coordinates: Tensor,
        total_variance: Tensor,
    ) -> None:
        """`mean` has one image's shape; `components` is (K, values) and `coordinates` is (N, K)."""
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("components", components)
        self.register_buffer("eigenvalues", eigenvalues)
        self.register_buffer("coordinates", coordinates)
        self.register_buffer("total_variance", total_variance)
        self._reindex()
        self.register_load_state_dict_post_hook(IlluminationEigenspace._reindex)

    @classmethod
    @torch.no_grad()
    def fit(cls, images: Any, ratio: float = 0.99, dimension: int | None = None) -> "IlluminationEigenspace":
        """PCA of (N, ...) `images`, keeping `dimension` components, or else the fewest that reach `ratio`."""
        images = _as_float(images)
        if images.ndim < 2 or len(images) < 2 or images.numel() == 0:
            raise InputError(f"an eigenspace needs a stack of two images or more, not {tuple(images.shape)}")
        if not 0 < ratio <= 1 or (dimension is not None and dimension < 1):
            raise InputError(
                "the contribution ratio is above 0 and at most 1, and the dimension is at least 1"
            )
        mean = images.mean(0)
        if not mean.isfinite().all():
            raise InputError("the images have NaN or infinite pixels")
        with full_precision(images.device):
            centred = (images - mean).flatten(1)
            total = torch.linalg.vector_norm(centred, dim=1).square().sum()
            energies, vectors = _leading_directions(centred, float(total) * ratio, dimension)
            components = nn.functional.normalize(vectors.T @ centred, dim=1)
            components *= components.gather(1, components.abs().argmax(1, keepdim=True)).sign()
            coordinates = centred @ components.T
        return cls(mean, components, energies / (len(images) - 1), coordinates, total / (len(images) - 1))

    @property
    def dimension(self) -> int:
        return len(self.eigenvalues)

    @property
    def weights(self) -> Tensor:
        """Each coordinate's weight in the distance: its share of the kept eigenvalues."""
        return nn.functional.normalize(self.eigenvalues, p=1, dim=0, eps=1e-30)

    @property
    def cumulative_ratio(self) -> Tensor:
        """The share of the variance that the first 1, 2, ... components explain."""
        return self.eigenvalues.cumsum(0) / self.total_variance.clamp(min=1e-30)

    @property
    def compression(self) -> float:
        """The number of values in the stored images, over the number that this module keeps."""
        kept = self.mean.numel() + self.components.numel() + self.coordinates.numel()
        return len(self.coordinates) * self.mean.numel() / kept

    def truncated(self, dimension: int) -> "IlluminationEigenspace":
        """The same space with only its first `dimension` components."""
        kept = slice(dimension)
        return type(self)(
            self.mean,
            self.components[kept],
            self.eigenvalues[kept],
            self.coordinates[:, kept],
            self.total_variance,
        )

    def project(self, images: Any) -> Tensor:
        """(M, ...) images to (M, K) coordinates."""
        images = _as_float(images).to(self.mean)
        if images.shape[1:] != self.mean.shape:
            raise InputError(
                f"expected a stack of {tuple(self.mean.shape)} images, not {tuple(images.shape)}"
            )
        with full_precision(images.device):
            return (images - self.mean).flatten(1) @ self.components.T

    forward = project

    def expand(self, coordinates: Tensor) -> Tensor:
        """(M, K) coordinates back to (M, ...) images."""
        with full_precision(coordinates.device):
            return self.mean + (coordinates @ self.components).view(-1, *self.mean.shape)

    @torch.no_grad()
    def nearest(self, coordinates: Any) -> Tensor:
        """For (M, K) coordinates, or images, the stored image's index at the least weighted L1 distance."""
        queries = _as_float(coordinates).to(self.coordinates)
        if queries.shape[1:] == self.mean.shape != (self.dimension,):
            queries = self.project(queries)
        if queries.ndim != 2 or queries.shape[1] != self.dimension:
            raise InputError(f"expected (M, {self.dimension}) coordinates, not {tuple(queries.shape)}")
        if not queries.sum().isfinite():
            raise InputError("the coordinates have NaN or infinite values")
        pieces = (queries * self.weights).split(cache_sized(256, queries.device))
        return torch.cat([self.index(piece) for piece in pieces])

    def _reindex(self, *_: object) -> None:
        self.index = L1Index(self.coordinates * self.weights)


def _as_float(values: Any) -> Tensor:
    return values.float() if isinstance(values, Tensor) else torch.from_numpy(np.array(values, np.float32))


def _leading_directions(centred: Tensor, wanted: float, dimension: int | None) -> tuple[Tensor, Tensor]:
    """Squared singular values and left vectors: `dimension` of them, or enough to sum to `wanted`."""
    count, full_rank = len(centred), min(centred.shape)
    rank = full_rank if count <= min(EXACT_PCA_LIMIT, centred.shape[1]) else 2 * (dimension or 64) + 16
    while True:
        span = None if rank == full_rank == count else _random_range(centred, min(rank, full_rank))
        rows = centred if span is None else span.T @ centred
        energies, vectors = torch.linalg.eigh((rows @ rows.T).cpu().double())
        energies, vectors = energies.flip(0).clamp(min=0), vectors.flip(1)
        kept = dimension or int((energies.cumsum(0) < wanted).sum()) + 1
        if 2 * kept <= rank or rank >= full_rank:  # Only the first half of a random range is accurate.
            break
        rank *= 2
    # Directions below float32's resolution are rounding error, and would not be orthogonal.
    kept = max(1, min(kept, int((energies > 1e-6 * energies[0]).sum())))
    vectors = vectors[:, :kept].float().to(centred.device)
    return energies[:kept].float().to(centred.device), vectors if span is None else span @ vectors


def _random_range(centred: Tensor, rank: int) -> Tensor:
    """An orthonormal basis that holds the leading left singular vectors, by seeded power iteration."""
    span = torch.randn(len(centred), rank, generator=torch.Generator().manual_seed(0)).to(centred.device)
    for _ in range(2):
        rows = torch.linalg.qr((centred.T @ span).cpu()).Q.to(centred.device)
        span = torch.linalg.qr((centred @ rows).cpu()).Q.to(centred.device)
    return span
