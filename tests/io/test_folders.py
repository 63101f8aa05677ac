from intrinsic_torch.io.folders import list_images


def test_images_in_natural_order_without_strays(tmp_path):
    images = ["2.PNG", "10.jpg", "day2/a.heic", "day10/a.tif"]
    for name in [*images, "notes.txt", "._2.PNG", ".thumbnails/1.png", "folder.png/notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "day2" / "loop").symlink_to(tmp_path)
    assert list_images(tmp_path) == [tmp_path / name for name in images]
