"""3D models: Sweet Home 3D's furniture libraries, and mesh files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import BadZipFile, ZipFile

import numpy as np

from intrinsic_torch.data.synthetic.rendering.surfaces import Finish, Surface
from intrinsic_torch.errors import InputError

LIBRARY = ".sh3f"
MESHES = (".obj", ".glb", ".gltf", ".ply", ".stl")
_OUTDOORS, _ANYWHERE = ("Exterior", "Vehicles"), ("Characters",)
_TEXTURE_SIDE = 256


@dataclass(frozen=True)
class Piece:
    path: Path
    member: str | None = None  # the mesh within a library
    size: tuple[float, ...] | None = None  # width, height and depth; a mesh file's units are unknown
    rotation: tuple[float, ...] = (1, 0, 0, 0, 1, 0, 0, 0, 1)
    indoors: bool = True
    outdoors: bool = True


def catalogue(sources: Sequence[Path]) -> list[Piece]:
    """The models in these files and folders."""
    pieces = []
    for source in sources:
        files = sorted(source.rglob("*")) if source.is_dir() else [source]
        files = [each for each in files if each.is_file() and each.suffix.lower() in (LIBRARY, *MESHES)]
        if not files:
            raise InputError(f"{source}: no 3D model is there ({', '.join((LIBRARY, *MESHES))})")
        for path in files:
            pieces += _library(path) if path.suffix.lower() == LIBRARY else [Piece(path)]
    return pieces


def _library(path: Path) -> list[Piece]:
    entries: dict[str, dict[str, str]] = {}
    try:
        with ZipFile(path) as archive:
            text = archive.read("PluginFurnitureCatalog.properties").decode("latin-1")
        for key, number, value in re.findall(r"^(\w+)#(\d+)=(.*?)\s*$", text, re.MULTILINE):
            entries.setdefault(number, {})[key] = value
        return [
            Piece(
                path,
                each["model"].lstrip("/"),
                tuple(float(each[side]) / 100 for side in ("width", "height", "depth")),
                tuple(map(float, each["modelRotation"].split()))
                if "modelRotation" in each
                else Piece.rotation,
                indoors=each["category"] not in _OUTDOORS,
                outdoors=each["category"] in _OUTDOORS + _ANYWHERE,
            )
            for each in entries.values()
            if each["model"].lower().endswith(MESHES)
        ]
    except (BadZipFile, KeyError, ValueError) as error:
        raise InputError(f"{path}: damaged, or not a furniture library") from error


@lru_cache(maxsize=1024)
def surfaces_of(piece: Piece) -> tuple[Surface, ...]:
    """One for each material. The piece stands on the origin and faces +z. With no size, it is 1 m long."""
    try:
        parts = [_surface(mesh) for mesh in _loaded(piece).dump() if len(getattr(mesh, "faces", ()))]
        rotation = np.reshape(piece.rotation, (3, 3)).T
        points = np.concatenate([each.vertices for each in parts]) @ rotation
    except Exception as error:  # trimesh's parsers raise whatever a damaged file leads them to.
        raise InputError(f"{piece.path}: cannot read {piece.member or 'it'} as a 3D model") from error
    low, extent = points.min(0), np.ptp(points, axis=0).clip(1e-9)
    scale = 1 / extent.max() if piece.size is None else piece.size / extent
    origin = low + extent * (0.5, 0, 0.5)
    return tuple(
        replace(
            each,
            vertices=((each.vertices @ rotation - origin) * scale).astype(np.float32),
            normals=(each.normals @ rotation).astype(np.float32),
        )
        for each in parts
    )


def _loaded(piece: Piece) -> Any:
    import trimesh

    if piece.member is None:
        return trimesh.load_scene(piece.path, process=False)
    mesh = PurePosixPath(piece.member)
    archive = _opened(piece.path)
    beside = [PurePosixPath(name) for name in archive.namelist() if name.startswith(f"{mesh.parent}/")]
    files = {str(each.relative_to(mesh.parent)): archive.read(str(each)) for each in beside if each.suffix}
    resolver = trimesh.resolvers.ZipResolver(files)
    return trimesh.load_scene(archive.open(piece.member), mesh.suffix[1:], resolver, process=False)


@lru_cache(maxsize=8)
def _opened(library: Path) -> ZipFile:
    return ZipFile(library)


def _surface(mesh: Any) -> Surface:
    material = getattr(mesh.visual, "material", mesh.visual)
    uv = getattr(mesh.visual, "uv", None)
    picture = getattr(material, "image", None) or getattr(material, "baseColorTexture", None)
    if picture is None or uv is None:
        encoded = np.asarray(material.main_color[:3])
    else:
        encoded = np.asarray(picture.convert("RGB").resize((_TEXTURE_SIDE, _TEXTURE_SIDE)))[::-1]
    albedo = (encoded / np.float32(255)) ** 2.2
    return Surface(mesh.vertices, mesh.faces.astype(np.uint32), Finish(albedo), uv, mesh.vertex_normals)
