"""One path-traced view, as a file of its own and as an entry of a pack."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from intrinsic_torch.data.packs import Entry, decoded, encoded
from intrinsic_torch.io.archive import read_archive, write_archive

# In a pack, a plane's 256 levels span its own range, but no less than this. Wider spans take fewer bytes.
_LEAST_SPANS = (3, 3, 3) * 2 + (4, 4, 4) + (24, 24, 24) + (1,)
_OPPONENTS = ((1 / 3, 1 / 3, 1 / 3), (0.5, 0, -0.5), (-1 / 3, 2 / 3, -1 / 3))


@dataclass
class View:
    """Square `(C, H, W)` planes in linear light."""

    key: Tensor  # the shading from the sun or the lamps
    fill: Tensor  # and from the sky or the windows
    albedo: Tensor
    # Three random numbers for each surface. Unlike an index, they can be blended at an edge.
    codes: Tensor
    subject: Tensor  # 1 on a close-up's object

    def save(self, path: Path) -> None:
        write_archive(path, "view", {}, vars(self))

    @classmethod
    def load(cls, path: Path) -> "View":
        return cls(**read_archive(path, "view")[1])

    def planes(self) -> Tensor:
        return torch.cat(list(vars(self).values()), -3)

    def packed(self, name: str) -> Entry:
        """One grey sheet of all the planes. Light and albedo are stored as logs of brightness and of hue."""
        key, fill, albedo, *others = self.planes().float().split(3)
        # Training has no use for the detail of light that is far below the mean, or of glints.
        lights = [each.clamp_max(200 * each.mean()) + 0.01 * each.mean() + 1e-4 for each in (key, fill)]
        logs = torch.stack([*lights, albedo]).log()
        planes = torch.cat([*torch.einsum("oc,pcyx->poyx", torch.tensor(_OPPONENTS), logs), *others])
        lows = planes.amin((1, 2)).double().round(decimals=2)
        spans = (planes.amax((1, 2)) - lows).maximum(torch.tensor(_LEAST_SPANS)).round(decimals=2)
        sheet = (planes - lows[:, None, None]) / spans[:, None, None]
        return encoded(name, sheet.flatten(0, 1)[None], "planes", [lows.tolist(), spans.tolist()])

    @classmethod
    def unpacked(cls, entry: Entry) -> "View":
        lows, spans = torch.tensor(entry.notes)[..., None, None]
        planes = lows + spans / 255 * decoded(entry)[0].unflatten(0, (len(lows), -1))
        logs = torch.einsum(
            "co,poyx->pcyx", torch.tensor(_OPPONENTS).inverse(), planes[:9].unflatten(0, (3, 3))
        )
        subject = (planes[12:] > 0.9).float()
        return cls(*(each.half() for each in (*logs.exp().clamp_max(6e4), planes[9:12], subject)))
