import shutil
import subprocess
from pathlib import Path

import imagecodecs
import numpy as np
import pypdfium2
import pytest
from matplotlib.figure import Figure
from PIL import ExifTags, Image, ImageDraw, ImageFont

from intrinsic_torch.io.images import read_pages
from intrinsic_torch.io.pdf import read_pdf


def write_note(name, width=24, **options):
    """Grey paper with a dark mark at the top left."""
    pixels = np.full((30, width, 3), 170, np.uint8)
    pixels[4:7, 4:7] = (120, 40, 40)
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(name, **options)


def widths(name):
    pages = read_pdf(Path(name)) if name.endswith("pdf") else read_pages(name)
    return [page.pixels.shape[1] for page in pages]


@pytest.mark.parametrize(("output", "mode"), [("all.pdf", "colour"), ("all.pdf", "bw"), ("all.tif", "bw")])
def test_a_folder_is_bound_in_natural_order(command, output, mode):
    for number in (2, 10, 9):
        write_note(f"in/p{number}.jpg", 14 + number)
    assert command(f"scan in -o {output} --mode {mode}") == (0, [])
    assert widths(output) == [16, 23, 24]


def test_files_keep_their_typed_order_unless_a_shell_sorted_them(command):
    for number in (1, 2, 10):
        write_note(f"p{number}.png", 14 + number)
    assert command("scan p1.png p10.png p2.png -o globbed.tif") == (0, [])
    assert command("scan p2.png p1.png -o typed.tif") == (0, [])
    assert (widths("globbed.tif"), widths("typed.tif")) == ([15, 16, 24], [16, 15])


def test_a_pdf_of_photos_is_read_at_their_size_and_keeps_its_pages(command):
    write_note("a.png")
    write_note("in/notes.pdf", 20, save_all=True, append_images=[Image.open("a.png")], resolution=37)
    write_note("in/b.webp")
    assert command("scan in -o out") == (0, [])
    assert sorted(each.name for each in Path("out").iterdir()) == ["b.jpg", "notes.pdf"]
    assert widths("out/notes.pdf") == [20, 24]


def test_text_over_a_coarse_background_is_drawn_finely(tmp_path):
    figure = Figure((2, 1))
    figure.add_axes((0, 0, 1, 1)).imshow(np.ones((4, 8, 3)), interpolation="none")
    figure.text(0.1, 0.4, "Small print", size=6)
    figure.savefig(tmp_path / "slide.pdf")
    (page,) = read_pdf(tmp_path / "slide.pdf")
    assert page.pixels.shape == (300, 600, 3)
    assert page.pixels[150:190, 50:250].min() < 50


def test_a_page_is_upright_and_in_srgb_and_says_nothing_of_its_photo(command):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] = "N"
    write_note("wide.png", exif=exif, icc_profile=imagecodecs.cms_profile("adobergb"))
    write_note("plain.png", exif=exif)
    for name in ("wide", "plain"):
        assert command(f"scan {name}.png -o {name}.jpg --quality 100") == (0, [])
    wide, plain = (np.array(Image.open(f"{name}.jpg"), int) for name in ("wide", "plain"))
    assert wide.shape == (24, 30, 3)
    assert wide[5, -6, 1] < 150
    assert np.ptp(wide[5, -6]) > np.ptp(plain[5, -6]) + 5
    assert [marker for marker, _ in Image.open("wide.jpg").applist] == ["APP0"]


@pytest.mark.parametrize("output", ["page.jpg", "page.png", "page.tif", "page.pdf"])
def test_no_format_carries_the_photos_position(command, output):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "my home"
    write_note("photo.jpg", exif=exif, xmp=b"<x>my home</x>", comment="my home")
    assert Path("photo.jpg").read_bytes().count(b"my home") == 3
    assert command(f"scan photo.jpg -o {output}") == (0, [])
    assert b"my home" not in Path(output).read_bytes()


def test_what_is_clear_becomes_paper(command):
    pixels = np.zeros((30, 40, 4), np.uint8)
    pixels[10:13, 10:30, 3] = 255
    Image.fromarray(pixels).save("signature.png")
    assert command("scan signature.png -o page.png") == (0, [])
    page = np.array(Image.open("page.png"))
    assert page[20:].min() == 255
    assert page[11, 12:28].max() < 60


@pytest.mark.skipif(not shutil.which("tesseract"), reason="Tesseract is not installed")
def test_tesseract_reads_a_page_and_a_pdf_is_a4(command, monkeypatch):
    monkeypatch.setenv("OMP_THREAD_LIMIT", "1")
    photo = Image.new("L", (707, 1000), 150)
    ImageDraw.Draw(photo).text((80, 200), "Paper turns white", 90, ImageFont.load_default(40))
    photo.save("photo.jpg")
    for output in ("page.tif", "page.pdf"):
        assert command(f"scan photo.jpg -o {output} --mode bw") == (0, [])
    read = subprocess.run(["tesseract", "page.tif", "-"], capture_output=True, text=True, check=True)
    assert read.stdout.strip() == "Paper turns white"
    assert pypdfium2.PdfDocument("page.pdf")[0].get_size() == pytest.approx((595, 842), rel=0.01)


@pytest.mark.parametrize(
    ("line", "named", "cause"),
    [
        ("a.png b.png -o out.jpg", "out.jpg", "several pages"),
        ("two.tif -o out.png", "out.png", "several pages"),
        ("a.png -o out.webp", "out.webp", ".pdf"),
        ("a.png missing.png -o out.pdf", "missing.png", "No such file"),
        ("a.png cut.png -o out.pdf", "cut.png", "truncated"),
        ("a.png cut.pdf -o out.pdf", "cut.pdf", "damaged"),
    ],
)
def test_a_refusal_names_the_file_and_writes_nothing(command, line, named, cause):
    for name in ("a.png", "b.png"):
        write_note(name)
    write_note("two.tif", save_all=True, append_images=[Image.open("a.png")])
    Path("cut.png").write_bytes(Path("a.png").read_bytes()[:60])
    Path("cut.pdf").write_bytes(b"%PDF-1.4\n1 0 obj")
    before = set(Path().iterdir())
    code, (message,) = command(f"scan {line}")
    assert code == 1
    assert named in message
    assert cause in message
    assert set(Path().iterdir()) == before
