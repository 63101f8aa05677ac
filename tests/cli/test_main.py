import os
import subprocess
import sys

import pytest

from intrinsic_torch.io.images import write_image

HELP = """
import contextlib, sys
from intrinsic_torch.cli.main import main
for command in ([], ["denoise"], ["decompose"], ["learn-scene"], ["deshadow"], ["train"], ["evaluate"]):
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
assert not {"torch", "numpy", "hydra", "av"} & sys.modules.keys()
"""


def test_help_needs_nothing_heavy():
    run = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True, check=True)
    assert run.stdout.count("usage: intrinsic-torch") == 7


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("denoise a.png", "-o/--output"),
        ("denoise a.png -o b.png --sigma nan", "--sigma"),
        ("denoise a.png -o b.png --overwrite --skip-existing", "not allowed"),
        ("denoise a.png -o b.png --sigma 0.1", "a.png: sigma is in the image's own units"),
        ("denoise a.png -o b.png --device cuda:99", "'cuda:99' is not available"),
        ("denoise a.png -o b.png --model general", "general: a shading model"),
        ("denoise a.png -o b.png --model a.png", "a.png: damaged, or not a model file"),
        ("denoise a.png -o b.gif", "b.gif: cannot write this format"),
        ("denoise a.png -o a.png/b.png", "a.png is not a folder"),
        ("denoise a.png small.png -o b.png", "the output must be a folder"),
        ("denoise missing.png -o b.png", "missing.png: cannot read: No such file"),
        ("denoise empty -o out", "empty: there are no images"),
        ("decompose a.png -o b.png", "the output must be a folder"),
        ("decompose a.png -o page.pdf", "page.pdf: two files are written"),
        ("denoise a.png -o page.pdf", "page.pdf: cannot write this format"),
        ("denoise a.png -o b.jp2", "b.jp2: cannot write this format"),
        ("denoise . -o all.zip", "the output must be a folder"),
        ("denoise a.png -o -", "standard output"),
        ("decompose a.png -o -", "standard output"),
        ("denoise a.png -o s3://bucket/clean/", "on a disk"),
        ("deshadow . -o -", "standard output"),
        ("deshadow . -o steady.gif", "a folder or a video"),
        ("deshadow a.png -o page.pdf", "page.pdf: cannot write this format"),
        ("deshadow . empty -o steady.wmv", "the output must be a folder"),
        ("deshadow . -o out --masks masks.mp4", "masks.mp4: there is a mask for each frame"),
        ("learn-scene . -o -", "standard output"),
        ("learn-scene . -o scene.mp4", "a scene is a .safetensors file"),
        ("decompose a.png -o out --model nothing", "nothing: no such model"),
        ("decompose a.png -o out --mask missing.png", "missing.png: cannot read"),
        (
            "decompose a.png -o out --mask small.png",
            "a.png: the mask small.png is 3×2 but the image is 24×16",
        ),
    ],
)
def test_a_mistake_gets_one_line_and_writes_nothing(command, photos, noisy, tmp_path, line, cause):
    photos("a.png")
    write_image(tmp_path / "small.png", noisy[:2, :3])
    (tmp_path / "empty").mkdir()
    code, (message,) = command(line)
    assert code != 0
    assert cause in message
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "empty", "small.png"]


def test_a_file_name_cannot_drive_the_terminal(command):
    _, (message,) = command(["denoise", "a\n\x1b[2J.png", "-o", "b.png"])
    assert r"a\n\x1b[2J.png" in message


@pytest.mark.parametrize("encoding", ["cp1252", "cp437"])
def test_any_file_name_prints_in_a_windows_code_page(photos, tmp_path, encoding):
    photos("写真.png")
    program = "import sys; from intrinsic_torch.cli.main import main; sys.exit(main())"
    run = subprocess.run(
        [sys.executable, "-c", program, "denoise", "写真.png", "-o", "out"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONIOENCODING": encoding},
        capture_output=True,
    )
    assert (run.returncode, run.stderr) == (0, b"")
    assert rb"\u5199\u771f.png" in run.stdout
