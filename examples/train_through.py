"""Put `denoise` and `reconstruct` inside your own model, and train through both.

The model undoes a camera's unknown gain and a smooth haze. The gain comes before `denoise`, and the
derivative filter before `reconstruct`, so both learn only if gradients pass through.
"""

import torch
from skimage import data
from torch import Tensor, nn

import intrinsic_torch as it

DERIVATIVES = [[[-1, 1]], [[-1], [1]]]


class Restorer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.gain = nn.Parameter(torch.tensor(1.0))
        self.slopes = nn.Parameter(torch.zeros(2))

    def forward(self, photo: Tensor) -> Tensor:
        clean = it.denoise(photo * self.gain)
        across, down = clean.diff(dim=3), clean.diff(dim=2)
        return it.reconstruct(DERIVATIVES, [across - self.slopes[0] / 64, down - self.slopes[1] / 64])


def main() -> None:
    torch.manual_seed(0)
    truth = torch.tensor(data.camera()[100:164, 200:264] / 255, dtype=torch.float32)[None, None]
    haze = 0.3 * torch.arange(64) / 64
    model = Restorer()
    optimizer = torch.optim.Adam(model.parameters(), lr=0.04, betas=(0.7, 0.99))
    for _ in range(40):
        photo = (truth + haze) / 1.5 + 0.02 * torch.randn_like(truth)
        loss = (model(photo) - (truth - truth.mean())).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"gain {model.gain.item():.2f} (true 1.50), haze {model.slopes[0].item():.2f} (true 0.30)")


if __name__ == "__main__":
    main()
