import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from intrinsic_torch.errors import InputError
from intrinsic_torch.experts.backbone import backbone_file

settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=20,
    deadline=None,
    database=None,
    suppress_health_check=[
        HealthCheck.function_scoped_fixture,
        HealthCheck.too_slow,
        HealthCheck.differing_executors,
    ],
)
settings.load_profile("quick")

PRESENT = {"cpu": True, "cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available()}


@pytest.fixture(params=list(PRESENT))
def device(request):
    if not PRESENT[request.param]:
        pytest.skip(f"no {request.param} device")
    return torch.device(request.param)


@pytest.fixture(scope="session")
def public_data():
    """The public research data, in the folder that INTRINSIC_TEST_DATA names."""
    if not os.environ.get("INTRINSIC_TEST_DATA"):
        pytest.skip("INTRINSIC_TEST_DATA does not say where the public data sets are")
    folder = Path(os.environ["INTRINSIC_TEST_DATA"]).resolve()
    assert folder.is_dir(), f"INTRINSIC_TEST_DATA names {folder}, which is no folder"
    return folder


@pytest.fixture(scope="session")
def backbone():
    """The pretrained backbone, which is downloaded once."""
    try:
        return backbone_file()
    except InputError as error:
        if "cannot download" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
