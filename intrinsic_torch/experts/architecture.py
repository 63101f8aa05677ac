"""What a model is made of. This is stored in its file, so a field may be added but never changed."""

from dataclasses import dataclass, field, fields
from typing import Any

from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.noise_profile import profile_size
from intrinsic_torch.solver.filters import BANKS
from intrinsic_torch.solver.strategies import PRECONDITIONERS

TASKS = ("denoise", "shading")
DESCRIPTORS = ("basic", "multiscale", "learned")
GUIDE_WIDTHS = (0, 32, 64, 128, 256)
GUIDED_LEVEL = 2
"""A guide joins the network at an eighth of the picture's size."""


@dataclass
class StageLayout:
    """One pass through descriptor, experts and solve."""

    descriptor: str = "learned"
    filters: str = "pixel_and_derivatives"
    n_experts: int = 32
    bandwidth: float = 4.0
    shared_prototypes: bool = True
    weighted: bool = True
    # The stage works at 1 / reduction of the image's size.
    reduction: int = 1
    # 0 solves to a tolerance, with a preconditioner chosen to suit the weights.
    solver_steps: int = 0
    preconditioner: str = "jacobi"
    # The rest describes a learned descriptor: channels and residual blocks at 1/2, 1/4, ... size.
    widths: list[int] = field(default_factory=lambda: [32, 64])
    blocks: list[int] = field(default_factory=lambda: [1, 1])
    features: int = 15
    regressors: int = 8
    # Whether the network adds to the regressors, which are otherwise linear filters of the image.
    refined_regressors: bool = True
    # The network's features start this many times larger than the image. Near 1 in size, they train best.
    feature_gain: float = 1.0
    # Above 0, a shading network has a guide this wide, which reads a downloaded backbone.
    guide_width: int = 0

    def __post_init__(self) -> None:
        _require_choice("descriptor", self.descriptor, DESCRIPTORS)
        _require_choice("filters", self.filters, tuple(BANKS))
        _require_choice("preconditioner", self.preconditioner, tuple(PRECONDITIONERS))
        for name in ("shared_prototypes", "weighted", "refined_regressors"):
            if not isinstance(getattr(self, name), bool):
                raise InputError(f"{name} must be true or false")
        _require_count("n_experts", self.n_experts, 1, 100_000)
        _require_count("reduction", self.reduction, 1, 16)
        _require_count("solver_steps", self.solver_steps, 0, 1000)
        _require_count("features", self.features, 1, 128)
        _require_count("regressors", self.regressors, 1, 64)
        for name, value in (("bandwidth", self.bandwidth), ("feature_gain", self.feature_gain)):
            if type(value) not in (int, float) or not 1e-12 < value < 1e12:
                raise InputError(f"{name} must be a positive number; got {value!r:.40}")
        lists = isinstance(self.widths, list) and isinstance(self.blocks, list)
        if not lists or not 1 <= len(self.widths) == len(self.blocks) <= 7:
            raise InputError("widths and blocks must be lists of one length, from 1 to 7")
        for width, blocks in zip(self.widths, self.blocks, strict=True):
            _require_count("widths", width, 1, 1024)
            _require_count("blocks", blocks, 0, 32)
        _require_count("guide_width", self.guide_width, 0, max(GUIDE_WIDTHS))
        _require_choice("guide_width", self.guide_width, GUIDE_WIDTHS)
        if self.guide_width and (self.descriptor != "learned" or len(self.widths) <= GUIDED_LEVEL):
            raise InputError(f"guide_width needs a learned descriptor with over {GUIDED_LEVEL} widths")


@dataclass
class Architecture:
    """A chain of stages. The paper's method is one stage with a patch descriptor, in grey."""

    task: str
    channels: int = 1
    # Planes given beside the image, such as the noise level. Only learned descriptors see them.
    context: int = 0
    stages: list[StageLayout] = field(default_factory=lambda: [StageLayout()])
    # A denoiser either has a noise gauge this wide, whose profile is its context,
    gauge_width: int = 0
    # or is made for white noise of this one standard deviation, on the 0 to 1 scale.
    sigma: float = 0.0
    # What a shading model is for, which sets how its albedo is exposed.
    subject: str = "scene"
    # Whether the gauge gives a profile for each part of the image, not one for the whole.
    local_gauge: bool = False

    def __post_init__(self) -> None:
        _require_choice("task", self.task, TASKS)
        _require_choice("subject", self.subject, ("scene", "page"))
        _require_count("channels", self.channels, 1, 3)
        _require_choice("channels", self.channels, (1, 3))
        _require_count("context", self.context, 0, 16)
        _require_count("the number of stages", len(self.stages), 1, 8)
        _require_count("gauge_width", self.gauge_width, 0, 256)
        if self.gauge_width and (self.gauge_width < 2 or self.context != profile_size(self.channels)):
            raise InputError(
                f"a noise gauge needs a width of 2 or more and context={profile_size(self.channels)}"
            )
        if not isinstance(self.local_gauge, bool):
            raise InputError("local_gauge must be true or false")
        if type(self.sigma) not in (int, float) or not 0 <= self.sigma <= 1:
            raise InputError(f"a model's sigma must lie between 0 and 1; got {self.sigma!r:.40}")
        if self.channels != 1 and any(stage.descriptor != "learned" for stage in self.stages):
            raise InputError("patch descriptors work in grey: set channels to 1")
        if self.has_guide and (self.task, self.channels) != ("shading", 3):
            raise InputError("guide_width: only a shading model in colour can have a guide")

    @property
    def has_guide(self) -> bool:
        return any(stage.guide_width for stage in self.stages)

    @classmethod
    def from_dict(cls, description: Any) -> "Architecture":
        """The inverse of `dataclasses.asdict`, for a description that cannot be trusted."""
        _require_fields(cls, description)
        stages = description.get("stages")
        if "task" not in description or not isinstance(stages, list) or len(stages) > 8:
            raise InputError("the architecture needs a task and a list of at most 8 stages")
        for stage in stages:
            _require_fields(StageLayout, stage)
        return cls(**{**description, "stages": [StageLayout(**stage) for stage in stages]})


def _require_fields(kind: type, description: Any) -> None:
    if not isinstance(description, dict):
        raise InputError("the architecture is not a mapping")
    if unknown := description.keys() - {each.name for each in fields(kind)}:
        raise InputError(f"the architecture has an unknown field {min(unknown)!r:.40}")


def _require_choice(name: str, value: Any, choices: tuple[Any, ...]) -> None:
    if value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}; got {value!r:.40}")


def _require_count(name: str, value: Any, lowest: int, highest: int) -> None:
    if type(value) is not int or not lowest <= value <= highest:
        raise InputError(f"{name} must be a whole number from {lowest} to {highest}; got {value!r:.40}")
