"""Path-trace a layout with Mitsuba, and take the noise out with Open Image Denoise."""

from collections.abc import Iterator
from typing import Any

import drjit
import mitsuba as mi
import numpy as np
import pyoidn
import torch
from scipy.ndimage import map_coordinates
from skimage.transform import downscale_local_mean

from intrinsic_torch.data.synthetic.paints import BRIGHTEST, DARKEST
from intrinsic_torch.data.synthetic.rendering.layouts import Layout, Panel, Viewpoint
from intrinsic_torch.data.synthetic.rendering.surfaces import Finish, Surface
from intrinsic_torch.data.views import View

# The vectorised variants are quicker, but crash with the LLVM that many systems have.
mi.set_variant("scalar_rgb")
mi.set_log_level(mi.LogLevel.Error)  # It remarks on every degenerate triangle.
_PATHS = {"type": "path", "max_depth": 6, "rr_depth": 3}
_VIEWPOINT_TRIES = 20


def traced_views(layout: Layout, count: int, side: int, samples: int) -> Iterator[View]:
    """Each pass takes one path through each pixel of a finer grid, so all of them share their first rays."""
    fineness = max(round(samples**0.5), 1)
    materials: dict[int, Any] = {}
    shapes = [_mesh(each, materials) for each in layout.surfaces]
    scenes = [_scene(shapes, lights, materials) for lights in (layout.key, layout.fill)]
    surfaces = layout.surfaces + [
        each.surface for each in layout.key + layout.fill if isinstance(each, Panel)
    ]
    # Mitsuba lists its shapes anew for each ray that records more than light, so these are made one.
    whole = _scene([_mesh(_joined(surfaces), materials)], [], materials)
    codes = np.random.default_rng(0).normal(size=(len(surfaces) + 1, 3))

    def pooled(planes: np.ndarray) -> np.ndarray:
        return downscale_local_mean(planes.astype(np.float32), (fineness, fineness, 1))

    for _ in range(count):
        sensor = _sensor(_unblocked(layout, whole), fineness * side)
        owner, fine_albedo, normal = _first_hits(whole, sensor, surfaces, layout)
        albedo, lights = pooled(fine_albedo), []
        for scene in scenes:
            light = np.nan_to_num(_traced(scene, sensor, **_PATHS), posinf=0).clip(0, 1e3)
            # Dividing comes before denoising, so that no texture is blurred or leaks into the shading.
            shading = pyoidn.denoise(
                pooled(light) / albedo, albedo=np.ones_like(albedo), normal=pooled(normal), hdr=True
            )
            lights.append(shading.clip(0, np.finfo(np.float16).max))
        planes = *lights, albedo, pooled(codes[owner]), pooled(owner[..., None] < layout.subject)
        yield View(*(torch.from_numpy(each).movedim(-1, 0).half() for each in planes))


def _first_hits(whole: Any, sensor: Any, surfaces: list[Surface], layout: Layout) -> tuple[np.ndarray, ...]:
    """Each pixel's surface, albedo and normal. The sky comes after the last surface."""
    threads = drjit.thread_count()
    drjit.set_thread_count(1)  # Threads contend for each hit's shape, so two take longer than one.
    hits = _traced(whole, sensor, type="aov", aovs="face:prim_index,uv:uv,normal:geo_normal")
    drjit.set_thread_count(threads)
    face, uv, normal = hits[..., -6], hits[..., -5:-3], np.nan_to_num(hits[..., -3:])
    owner = np.cumsum([len(each.faces) for each in surfaces]).searchsorted(face.round(), "right")
    owner[~normal.any(2)] = len(surfaces)
    albedo = np.full(normal.shape, layout.sky)
    for index in np.unique(owner[owner < len(surfaces)]):
        texture, here = _albedo(surfaces[index].finish), owner == index
        if texture.ndim == 3:
            places = (uv[here] % 1 * texture.shape[1::-1] - 0.5).T[::-1]
            texture = np.stack(
                [
                    map_coordinates(each, places, order=1, mode="grid-wrap")
                    for each in texture.transpose(2, 0, 1)
                ],
                1,
            )
        albedo[here] = texture
    return owner, albedo, normal


def _joined(surfaces: list[Surface]) -> Surface:
    starts = np.cumsum([0, *(len(each.vertices) for each in surfaces)])
    return Surface(
        np.concatenate([each.vertices for each in surfaces]),
        np.concatenate([each.faces + start for each, start in zip(surfaces, starts, strict=False)]),
        surfaces[0].finish,
        np.concatenate([each.vertices[:, :2] if each.uv is None else each.uv for each in surfaces]),
    )


def _sensor(viewpoint: Viewpoint, side: int) -> Any:
    origin, target, degrees = viewpoint
    return mi.load_dict(
        {
            "type": "perspective",
            "fov": float(degrees),
            "to_world": mi.ScalarTransform4f().look_at(origin.tolist(), target.tolist(), [0, 1, 0]),
            "film": {"type": "hdrfilm", "width": side, "height": side, "rfilter": {"type": "box"}},
        }
    )


def _traced(scene: Any, sensor: Any, **integrator: Any) -> np.ndarray:
    # Blocks seed the rays, and would otherwise follow the number of cores.
    return np.array(
        mi.render(scene, sensor=sensor, integrator=mi.load_dict({"block_size": 32, **integrator}), spp=1)
    )


def _unblocked(layout: Layout, scene: Any) -> Viewpoint:
    spread = np.mgrid[-1:2, -1:2, -1:2].reshape(3, -1).T * 0.25
    for _ in range(_VIEWPOINT_TRIES):
        origin, target, _ = viewpoint = layout.viewpoint()
        rays = spread + (target - origin) / np.linalg.norm(target - origin)
        distances = [scene.ray_intersect(mi.Ray3f(origin.tolist(), each.tolist())).t for each in rays]
        if sorted(distances)[len(distances) // 5] > layout.nearest:
            break
    return viewpoint


def _scene(shapes: list[Any], lights: list[dict[str, Any] | Panel], materials: dict[int, Any]) -> Any:
    lit = [
        _mesh(each.surface, materials, each.radiance) if isinstance(each, Panel) else each for each in lights
    ]
    parts = {f"part{index:05}": each for index, each in enumerate(shapes + lit)}
    return mi.load_dict({"type": "scene", **parts}, optimize=False)


def _mesh(surface: Surface, materials: dict[int, Any], radiance: float = 0.0) -> Any:
    if id(surface.finish) not in materials:
        materials[id(surface.finish)] = _material(surface.finish)
    properties = mi.Properties()
    properties["bsdf"] = materials[id(surface.finish)]
    if radiance:
        properties["emitter"] = mi.load_dict({"type": "area", "radiance": float(radiance)})
    properties["face_normals"] = surface.normals is None
    fields = {"positions": surface.vertices, "texcoords": surface.uv, "normals": surface.normals}
    mesh: Any = mi.Mesh(properties)  # Its stubs do not admit the NumPy arrays that it takes.
    mesh.from_fields(
        faces=np.ascontiguousarray(surface.faces, np.uint32),
        **{name: np.ascontiguousarray(each, np.float32) for name, each in fields.items() if each is not None},
    )
    return mesh


def _albedo(finish: Finish) -> np.ndarray:
    return np.ascontiguousarray(finish.albedo.clip(DARKEST, BRIGHTEST), np.float32)


def _material(finish: Finish) -> Any:
    albedo = _albedo(finish)
    colour: dict[str, Any] = (
        {"type": "rgb", "value": albedo.tolist()}
        if albedo.ndim == 1
        else {"type": "bitmap", "bitmap": mi.Bitmap(albedo), "raw": True}
    )
    material: dict[str, Any] = {"type": "diffuse", "reflectance": colour}
    if finish.roughness is not None:
        material = {
            "type": "principled",
            "base_color": colour,
            "roughness": finish.roughness,
            "specular": 0.3,
        }
    return mi.load_dict({"type": "twosided", "material": material})
