"""Where results go, and what may be replaced."""

import os
from pathlib import Path

import pytest
from PIL import Image

from intrinsic_torch.cli import planning
from intrinsic_torch.cli.main import main
from intrinsic_torch.io.atomic import atomic_write


def contents(folder="."):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


@pytest.mark.parametrize("option", ["", "--overwrite", "--skip-existing"])
@pytest.mark.parametrize(
    "output", ["in/a.png", "in", "new/../in/a.png", "link.png", "hard.png", "linked/a.png"]
)
def test_an_input_is_never_overwritten(command, photos, output, option):
    photos("in/a.png")
    Path("link.png").symlink_to("in/a.png")
    Path("hard.png").hardlink_to("in/a.png")
    Path("linked").symlink_to("in")
    before = contents()
    code, (message,) = command(f"denoise in/a.png -o {output} {option}")
    assert (code, contents()) == (1, before)
    assert "inputs are never overwritten" in message


@pytest.mark.parametrize("arguments", [".", "a.png a_albedo.png", "a.png --mask a_albedo.png"])
def test_nor_is_another_input_or_the_mask(command, photos, arguments):
    photos("a.png", "a_albedo.png")
    before = contents()
    assert command(f"decompose {arguments} -o . --overwrite")[0] == 1
    assert before.items() <= contents().items()


def test_resuming_removes_the_lock_of_a_run_that_was_killed_as_it_finished_a_file(command, photos):
    photos("a.png", "out/a.png")
    with atomic_write("out/a.png") as temporary:
        lock = temporary.with_suffix(".lock")
    lock.touch()
    assert command("denoise a.png -o out --skip-existing") == (0, [])
    assert not lock.exists()


def test_existing_outputs(command, photos):
    photos("a.png")
    Path("a_albedo.png").write_bytes(b"earlier")
    code, (message,) = command("decompose a.png -o .")
    assert (code, len(contents())) == (1, 2)
    assert "already exists" in message
    assert command("decompose a.png -o . --skip-existing") == (0, [])
    assert (contents()["a_albedo.png"], len(contents())) == (b"earlier", 3)
    assert command("decompose a.png -o . --overwrite") == (0, [])
    assert contents()["a_albedo.png"].startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("denoise x/a.png -o out", "a.png"),
        ("denoise x/a.png ./x/a.png x/a.jpg -o out", "a.png a.jpg"),
        ("denoise x/a.png y/a.png -o out", "x/a.png y/a.png"),
        ("denoise y -o out", "a.png a_avif.png"),
        ("decompose x -o out", "a_png_albedo.png a_png_shading.png a_jpg_albedo.png a_jpg_shading.png"),
    ],
)
def test_two_inputs_never_share_an_output(command, photos, line, expected):
    photos("x/a.png", "x/a.jpg", "y/a.png")
    Image.open("y/a.png").save("y/a.avif")
    assert command(line) == (0, [])
    assert contents("out").keys() == {f"out/{name}" for name in expected.split()}


def test_names_that_differ_in_case_are_kept_apart_where_the_disk_would_not(command, photos, monkeypatch):
    photos("x/a.png", "y/A.png")
    monkeypatch.setattr(planning, "_ignores_case", lambda folder: True)
    assert command("denoise x y -o out") == (0, [])
    assert contents("out").keys() == {"out/x/a.png", "out/y/A.png"}


@pytest.mark.parametrize(
    ("line", "again"),
    [
        ("denoise in -o in/clean", "--overwrite"),
        ("denoise in -o in/clean", "--skip-existing"),
        ("decompose in -o in", "--skip-existing"),
    ],
)
def test_results_among_the_inputs_are_not_processed_again(command, photos, line, again):
    photos("in/a.png")
    assert command(line) == (0, [])
    first = contents()
    assert command(f"{line} {again}") == (0, [])
    assert contents() == first


def test_results_in_a_subfolder_are_no_inputs_for_another_run_unless_named(command, photos):
    photos("in/a.png")
    for line in ("denoise in -o in/clean", "denoise in -o out", "denoise in/clean -o again"):
        assert command(line) == (0, [])
    assert (contents("out").keys(), contents("again").keys()) == ({"out/a.png"}, {"again/a.png"})


def test_inputs_of_other_kinds_are_merged_in_natural_order(command, photos):
    photos("cover.png", "in/10.png", "in/2.png")
    Path("in/3.pdf").touch()
    plan = planning.Plan(other_suffixes={".pdf"})
    plan.add_merged([Path("cover.png"), Path("in")], Path("all.pdf"))
    assert [path.name for path in plan.jobs[0].inputs] == ["cover.png", "2.png", "3.pdf", "10.png"]
    assert plan.protected == plan.jobs[0].inputs


def test_originals_in_the_output_folder_are_inputs_too(command, photos):
    photos("in/a.png", "in/best/a.png")
    before = contents()
    assert command("denoise in -o in/best --overwrite")[0] == 1
    assert before.items() <= contents().items()


def test_any_file_name(command, photos):
    names = ["a=b,(c) [é].png", "-x.png", "${HOME}.png", os.fsdecode(b"caf\xe9.png")]
    photos(*names)
    assert command(["denoise", "-o", "out", "--", *names]) == (0, [])
    assert contents("out").keys() == {f"out/{name}" for name in names}


@pytest.mark.parametrize("folder", ["page.pdf/", "2024.05.01", "run.v2", "holiday.cleaned", "old.png"])
def test_a_folders_name_may_have_a_dot(command, photos, folder):
    photos("in/a.png")
    Path("old.png").mkdir()
    assert command(f"denoise in -o {folder}") == (0, [])
    assert Path(folder, "a.png").is_file()


@pytest.mark.parametrize("name", ["denoise", "deshadow"])
def test_a_run_says_what_it_passed_over(command, photos, capfd, name):
    photos("in/1.png", "in/2.png", "in/3.png", "in/.thumbnails/1.png")
    for other in ("1.dng", "2.DNG", "notes.txt", "._1.png"):
        Path("in", other).touch()
    assert main([name, "in", "-o", "out"]) == 0
    (line,) = (line for line in capfd.readouterr().out.splitlines() if "passed over" in line)
    total, reasons = line.split(": ")
    assert total == "passed over 5 files"
    assert set(reasons.split(", ")) == {"2 hidden", "2 camera RAW (.dng)", "1 not a readable image (.txt)"}


def test_a_folder_without_images_says_what_it_holds(command):
    Path("in").mkdir()
    Path("in/a.nef").touch()
    code, (line,) = command("denoise in -o out")
    assert code == 1 and line.endswith("passed over 1 file: 1 camera RAW (.nef)")
