"""The user's own experiment files, as editors save them."""

import pytest
import yaml

from intrinsic_torch.experiments.main import main

HEADER = b"# @package _global_\n"
BODY = b"defaults: [denoise, _self_]\nsigma: 30\n"


@pytest.fixture
def compose(tmp_path, capsys):
    """Returns the exit code and what was printed for an experiment file with this content."""
    (folder := tmp_path / "experiment").mkdir()
    (folder / "unused.yaml").write_bytes(b"\xff\t:")

    def run(content):
        (folder / "mine.yaml").write_bytes(content)
        code = main("train", ["--config-dir", str(tmp_path), "experiment=mine", "--cfg", "job"])
        return code, capsys.readouterr()

    return run


@pytest.mark.parametrize(
    "content",
    [
        b"\xef\xbb\xbf" + HEADER + BODY,
        (HEADER + BODY).replace(b"\n", b"\r\n"),
        "# Café\n\n".encode() + HEADER + BODY,
        b"# " + b"long " * 200 + b"\n---\n" + HEADER + BODY,
        BODY,
    ],
    ids=["byte-order mark", "CRLF", "comment", "long comment", "no header"],
)
def test_harmless_differences_change_nothing(compose, content):
    code, printed = compose(content)
    assert (code, printed) == compose(HEADER + BODY)
    assert yaml.safe_load(printed.out)["sigma"] == 30


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (HEADER + BODY + b"boost:\n\tbandwidth: 3000\n", ", line 5: a tab"),
        (HEADER + "# Café\n".encode("latin-1") + BODY, ", line 2: not UTF-8"),
        ((HEADER + BODY).decode().encode("utf-16"), ", line 1: not UTF-8"),
        (HEADER + BODY + b"sigma: 40\n", ", line 4: found duplicate key sigma"),
        (HEADER + BODY + b"boost: {bandwidth: 3000\n", ", line 5: expected ','"),
        (HEADER + BODY + b"name: ${oops\n", ": "),
        (HEADER + b"sigma=30\n", ": expected settings"),
        (HEADER + b"defaults: denoise\n", ": defaults: expected a list"),
    ],
    ids=["tab", "Latin-1", "UTF-16", "duplicate", "bracket", "interpolation", "no mapping", "defaults"],
)
def test_a_fault_gets_one_line_with_the_file_and_the_cause(compose, content, cause):
    code, printed = compose(content)
    (line,) = printed.err.splitlines()
    assert code == 1 and f"mine.yaml{cause}" in line


def test_a_missing_folder_is_named(tmp_path, capsys):
    assert main("train", ["--config-dir", str(tmp_path / "absent"), "experiment=denoise"]) == 1
    assert "absent: no such folder" in capsys.readouterr().err
