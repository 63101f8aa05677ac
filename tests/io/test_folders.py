import os

import pytest

from intrinsic_torch.errors import InputError
from intrinsic_torch.io.folders import list_images


def test_images_in_natural_order_without_strays(tmp_path):
    images = ["2.PNG", "10.jpg", "day2/a.heic", "day10/a.tif"]
    for name in [*images, "notes.txt", "._2.PNG", ".thumbnails/1.png", "folder.png/notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day2" / "loop").symlink_to(tmp_path)
    assert list_images(tmp_path) == [tmp_path / name for name in images]


def test_a_locked_folder_is_named_and_need_not_hide_the_rest(tmp_path, monkeypatch):
    (tmp_path / "locked").mkdir()
    (tmp_path / "a.png").touch()

    def scandir(path, real=os.scandir):  # Permissions would not stop root.
        if path.endswith("locked"):
            raise PermissionError(13, "Permission denied", path)
        return real(path)

    monkeypatch.setattr(os, "scandir", scandir)
    with pytest.raises(InputError, match="locked: cannot list"):
        list_images(tmp_path)
    problems = []
    assert (list_images(tmp_path, problems.append), len(problems)) == ([tmp_path / "a.png"], 1)
