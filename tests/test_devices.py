"""The choice of a device, on machines that are only pretended."""

import pytest
import torch

from intrinsic_torch import InputError, devices
from intrinsic_torch.devices import resolve_device, shared_device


@pytest.fixture
def machine(monkeypatch):
    def pretend(cuda=0, mps=0, nccl=True):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
        monkeypatch.setattr(torch.mps, "device_count", lambda: mps)
        monkeypatch.setattr(torch.distributed, "is_nccl_available", lambda: nccl)

    devices._works.cache_clear()
    yield pretend
    devices._works.cache_clear()


@pytest.mark.parametrize(
    ("working", "expected"), [("cuda mps cpu", "cuda"), ("mps cpu", "mps"), ("cpu", "cpu")]
)
def test_auto_passes_over_a_device_that_cannot_compute(machine, monkeypatch, working, expected):
    def ones(size, device, real=torch.ones):
        if device not in working:
            raise RuntimeError("no kernel image is available")
        return real(size)

    machine(cuda=1, mps=1)
    monkeypatch.setattr(torch, "ones", ones)
    assert resolve_device("auto").type == expected


@pytest.mark.parametrize(
    ("hardware", "expected"),
    [({"mps": 1}, "cpu"), ({"cuda": 1}, "cpu"), ({"cuda": 2, "nccl": False}, "cpu"), ({"cuda": 2}, "cuda")],
)
def test_auto_gives_workers_a_device_on_which_they_can_meet(machine, hardware, expected):
    machine(**hardware)
    assert shared_device("auto", workers=2).type == expected


@pytest.mark.parametrize(("name", "cause"), [("mps", "MPS tensors"), ("cuda:0", "a GPU of its own")])
def test_a_named_device_that_workers_cannot_share_is_refused(machine, name, cause):
    machine(cuda=2, mps=1)
    with pytest.raises(InputError, match=cause):
        shared_device(name, workers=2)
