import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace

import pytest

from intrinsic_torch.data.downloads import PublicSet
from intrinsic_torch.data.mit import MIT
from intrinsic_torch.data.photos import PHOTO_SETS
from intrinsic_torch.data.polyu import POLYU
from intrinsic_torch.errors import InputError

FILES = {"a.png": b"first", "box/b.png": b"second"}


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A small public set on a server of this test's own."""
    folder, requests = tmp_path / "sets" / "denoise" / "tiny", []
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    checksums = tmp_path / "tiny.txt"
    checksums.write_text(
        "".join(f"{name} {hashlib.sha256(data).hexdigest()}\n" for name, data in FILES.items())
    )

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    server = HTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("INTRINSIC_TORCH_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def stop():
        server.shutdown()
        server.server_close()

    public = PublicSet("tiny", f"http://127.0.0.1:{server.server_port}/", checksums)
    yield SimpleNamespace(
        set=public, folder=folder, cache=tmp_path / "cache" / "tiny", requests=requests, stop=stop
    )
    stop()


def test_only_the_files_asked_for_are_downloaded_and_only_once(site):
    for _ in range(2):
        assert site.set.folder_with(["box/b.png"], None) == site.cache
    assert (site.cache / "box/b.png").read_bytes() == b"second"
    assert site.requests == ["/box/b.png"]


def test_a_changed_download_is_refused_and_not_kept(site):
    (site.folder / "a.png").write_bytes(b"something else")
    with pytest.raises(InputError, match=r"a\.png: .* checksum"):
        site.set.folder_with(["a.png"], None)
    assert not any(site.cache.iterdir())


def test_a_damaged_file_in_the_cache_is_fetched_again(site):
    (site.set.folder_with(["a.png"], None) / "a.png").write_bytes(b"fir")
    assert (site.set.folder_with(["a.png"], None) / "a.png").read_bytes() == b"first"


def test_offline_the_error_says_where_to_put_the_files_and_that_works(site):
    site.stop()
    with pytest.raises(InputError, match=r"data\.root") as raised:
        site.set.folder_with(["a.png"], None)
    assert str(site.cache) in str(raised.value) and "\n" not in str(raised.value)
    (site.cache / "a.png").write_bytes(b"first")
    assert site.set.folder_with(["a.png"], None) == site.cache


def test_root_is_the_set_or_a_folder_above_or_beside_it(site):
    (beside := site.folder.with_name("other")).mkdir()
    for root in (site.folder, site.folder.parent, site.folder.parents[1], beside):
        assert site.set.folder_with(site.set.files, root) == site.folder
    assert not site.requests


def test_a_file_missing_from_root_is_named_and_not_downloaded(site):
    (site.folder / "box/b.png").unlink()
    assert site.set.folder_with(["a.png"], site.folder) == site.folder
    with pytest.raises(InputError, match=r"box/b\.png"):
        site.set.folder_with(site.set.files, site.folder)
    assert not site.requests


@pytest.mark.parametrize("public", [*PHOTO_SETS.values(), POLYU, MIT], ids=lambda public: public.name)
def test_checksums_are_those_of_the_public_files(public_data, public):
    folder = public.folder_with(public.files, public_data)
    assert {
        name: hashlib.sha256((folder / name).read_bytes()).hexdigest() for name in public.files
    } == public.registry
