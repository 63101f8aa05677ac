import os

import pytest
import safetensors
import torch
from safetensors.torch import save_file

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.archive import read_archive, write_archive

TENSORS = {"a": torch.arange(6.0).view(2, 3).T, "b": torch.tensor(True), "c": torch.zeros(0).half()}


@pytest.fixture
def path(tmp_path):
    write_archive(tmp_path / "a.safetensors", "model", {"size": [2, 3]}, TENSORS)
    return tmp_path / "a.safetensors"


def test_round_trip_under_any_name(path):
    header, tensors = read_archive(path.rename(path.with_name(os.fsdecode(b"caf\xe9"))), "model")
    assert header == {"size": [2, 3]}
    torch.testing.assert_close(tensors, TENSORS)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": "2"}, "version 2 is newer"),
        ({"format_version": "one"}, "damaged"),
        ({"kind": "scene"}, "a scene file, not an intrinsic-torch model file"),
        ({"header": "[]"}, "damaged"),
        ({"header": '{"size": NaN}'}, "damaged"),
        ({"header": "[" * 100_000}, "damaged"),
    ],
)
def test_bad_metadata(path, change, cause):
    with safetensors.safe_open(path, "pt") as archive:
        metadata = archive.metadata()
    save_file({name: tensor.contiguous() for name, tensor in TENSORS.items()}, path, metadata | change)
    with pytest.raises(InputError, match=f"a.safetensors: .*{cause}"):
        read_archive(path, "model")


def test_damaged_bytes(path):
    whole = path.read_bytes()
    for content in (b"", whole[:20], whole[:-1], whole[:-9] + bytes(9), b"\xff" * 7 + whole[7:]):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            read_archive(path, "model")


def test_diverged_weights_do_not_replace_good_ones(path):
    with pytest.raises(InputError, match="NaN"):
        write_archive(path, "model", {}, {"a": torch.tensor(torch.nan)})
    assert read_archive(path, "model")[0] == {"size": [2, 3]}
