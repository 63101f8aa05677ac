import io
import subprocess
import sys

import pytest

from intrinsic_torch.cli import commands
from intrinsic_torch.cli.main import main
from intrinsic_torch.io.images import write_image

HELP = """
import contextlib, pkgutil, sys
from intrinsic_torch.cli import commands
from intrinsic_torch.cli.main import main
names = [module.name.replace("_", "-") for module in pkgutil.iter_modules(commands.__path__)]
for command in ([], ["train"], ["evaluate"], *zip(names)):
    with contextlib.suppress(SystemExit):
        main([*command, "--help"])
assert not {"torch", "numpy", "hydra", "av"} & sys.modules.keys()
"""


def test_help_needs_nothing_heavy():
    run = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True, check=True)
    for name in ("[-h]", "denoise", "decompose", "learn-scene", "deshadow", "train", "evaluate"):
        assert f"usage: intrinsic-torch {name}" in run.stdout


def test_a_new_file_in_the_package_is_a_new_command(command, tmp_path, monkeypatch):
    (tmp_path / "new.py").write_text(
        "def add_command(commands): commands.add_parser('new').set_defaults(run=lambda options: 7)"
    )
    monkeypatch.setattr(commands, "__path__", [str(tmp_path)])
    assert command("new") == (7, [])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("denoise a.png", "-o/--output"),
        ("denoise a.png -o b.png --sigma nan", "--sigma"),
        ("denoise a.png -o b.png --overwrite --skip-existing", "not allowed"),
        ("decompose a.png -o b.png --relight 2", "from 0 to 1"),
        ("deshadow frames", "give -o, --masks or both"),
    ],
)
def test_wrong_arguments_exit_with_2(command, line, cause):
    code, (message,) = command(line)
    assert code == 2 and cause in message


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("deshadow . -o out.mp4 --fps 0", "--fps runs from"),
        ("decompose a.png -o out --mask black.png", "black.png: the mask is all black"),
        ("decompose a.png -o a.png --relight 1 --overwrite", "never overwritten"),
        ("denoise a.png -o small.png --model small.png --overwrite", "never overwritten"),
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
    write_image(tmp_path / "black.png", 0 * noisy[:16, :24])
    (tmp_path / "empty").mkdir()
    code, (message,) = command(line)
    assert code == 1
    assert cause in message
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.png", "black.png", "empty", "small.png"]


def test_a_file_name_cannot_drive_the_terminal(command):
    _, (message,) = command(["denoise", "a\n\x1b[2J.png", "-o", "b.png"])
    assert r"a\n\x1b[2J.png" in message


@pytest.mark.parametrize("encoding", ["cp1252", "cp437"])
def test_any_file_name_prints_in_a_windows_code_page(command, photos, monkeypatch, encoding):
    photos("写真.png")
    monkeypatch.setattr(
        sys, "stdout", io.TextIOWrapper(printed := io.BytesIO(), encoding, write_through=True)
    )
    assert command("denoise 写真.png -o out") == (0, [])
    assert rb"\u5199\u771f.png" in printed.getvalue()


def test_a_run_says_what_it_wrote_or_counts_its_outcomes(command, photos, capfd):
    photos("in/a.png", "in/b.png")
    assert main(["decompose", "in/a.png", "-o", "out"]) == 0
    assert capfd.readouterr().out == "wrote out/a_shading.png and out/a_albedo.png\n"
    assert main(["decompose", "in", "missing.png", "-o", "out", "--skip-existing"]) == 1
    assert capfd.readouterr().out.splitlines()[-1] == "3 files: 1 done, 1 skipped, 1 failed"
