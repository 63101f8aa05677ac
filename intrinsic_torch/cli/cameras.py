"""Plan, guard and run the scene commands: one job for each camera, here or on Ray."""

import argparse
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from pathlib import Path

from intrinsic_torch.cli.cluster import map_on_ray
from intrinsic_torch.cli.footage import Correction, Deshadowing, Learning, Settings, Source
from intrinsic_torch.cli.guard import OutputGuard
from intrinsic_torch.cli.jobs import EARLIER_RESULTS, no_images, plan_folder
from intrinsic_torch.cli.outputs import check_is_path, looks_like_a_file, names_a_folder, output_folder
from intrinsic_torch.cli.report import Report, describe, say, tell_passed_over
from intrinsic_torch.errors import InputError
from intrinsic_torch.io.atomic import remove_leftovers
from intrinsic_torch.io.folders import MARKER, list_images
from intrinsic_torch.io.formats import is_image_name, is_writable_name, output_format
from intrinsic_torch.io.video import Video
from intrinsic_torch.io.video_writer import CONTAINERS, is_video_name

Job = Learning | Deshadowing


@dataclass(frozen=True)
class Camera:
    """One video, one folder, or all the loose image files."""

    given: list[Path]

    @property
    def path(self) -> Path:
        return self.given[0]

    @property
    def is_video(self) -> bool:
        return not self.path.is_dir() and not is_image_name(self.path)

    @property
    def name(self) -> str:
        place = Path(os.path.abspath(self.path))  # noqa: PTH100
        return place.name if place.is_dir() else place.stem if self.is_video else place.parent.name

    def source(self, passed_over: Counter[str] | None = None) -> Source:
        if not self.path.exists():
            raise InputError(f"{self.path}: no such file or folder")
        if not self.path.is_dir():
            return self.path.absolute() if self.is_video else [path.absolute() for path in self.given]
        others: Counter[str] = Counter()
        found = list_images(self.path.absolute(), passed_over=others)
        results = [marker.parent for marker in self.path.absolute().glob(f"*/**/{MARKER}")]
        images = [image for image in found if not any(map(image.is_relative_to, results))]
        others[EARLIER_RESULTS] += len(found) - len(images)
        if not images:
            raise no_images(self.path, others)
        if passed_over is not None:
            passed_over.update(others)
        return images


def learn_scenes(options: argparse.Namespace) -> int:
    cameras, output = _cameras(options.inputs), Path(options.output).absolute()
    check_is_path(options.output)
    if looks_like_a_file(options.output) and output.suffix.lower() != ".safetensors":
        raise InputError(f"{options.output}: cannot write this format; a scene is a .safetensors file")
    guard = _guard(cameras, options)

    def plan(group: Sequence[Camera], path: Path) -> Job | None:
        sources = [camera.source() for camera in group]
        return Learning(group[0].path, sources, _settings(options), path) if guard.claim(path) else None

    if names_a_folder(options.output) or (len(cameras) > 1 and not output.suffix):
        plans = [partial(plan, [each], output / f"{each.name}.safetensors") for each in cameras]
        return _run(plans, options)
    return _run([partial(plan, cameras, output)], options)


def deshadow_cameras(options: argparse.Namespace) -> int:
    cameras = _cameras(options.inputs)
    if options.output is not None:
        check_is_path(options.output)
        if len(cameras) > 1:
            output_folder(options.output, "there are several cameras")
    if options.masks is not None:
        options.masks = output_folder(options.masks, "there is a mask for each frame")
    if options.fps is not None and not 0.001 <= options.fps <= 1000:
        raise InputError("--fps runs from 0.001 to 1000")
    scenes = [_scene_file(camera, options.scene) for camera in cameras]
    guard = _guard(cameras, options, [path for path in (*scenes, options.ignore) if path])
    plan = partial(_plan_deshadowing, options, guard, len(cameras) > 1)
    return _run([partial(plan, *pair) for pair in zip(cameras, scenes, strict=True)], options)


def _plan_deshadowing(
    options: argparse.Namespace, guard: OutputGuard, among_others: bool, camera: Camera, scene: Path | None
) -> Job | None:
    inner = camera.name if among_others else ""
    video, images = (None, {}) if options.output is None else _plan_output(options.output, camera, inner)
    folder = options.masks and options.masks.absolute() / inner
    masks = _frame_names(camera, folder, _png) if folder and not camera.is_video else {}
    source = camera.source()
    if isinstance(source, Path):
        numbered = {
            number: folder / f"{number + 1:06}.png" for number in range(len(Video(source)) if folder else 0)
        }
        outputs = [{}, numbered]
    else:
        outputs = [
            {number: names[path] for number, path in enumerate(source) if path in names}
            for names in (images, masks)
        ]
    if video and not guard.claim(video):
        video = None
    frames, numbered = (
        {number: path for number, path in each.items() if guard.claim(path)} for each in outputs
    )
    if not (video or frames or numbered):
        return None
    rate = options.fps and Fraction(options.fps).limit_denominator(1001)
    look = Correction(options.strength, options.exposure_only, options.ignore and options.ignore.absolute())
    return Deshadowing(camera.path, source, _settings(options), scene, video, frames, numbered, rate, look)


def _plan_output(given: str, camera: Camera, inner: str) -> tuple[Path | None, dict[Path, Path]]:
    """The video to write, or else where each image goes. `inner` names the camera if it is one of several."""
    output, is_file = Path(given).absolute(), looks_like_a_file(given)
    if is_file and is_video_name(output):
        return output, {}
    if camera.is_video:
        if is_file or (output.suffix and not inner and not names_a_folder(given)):
            raise InputError(f"{given}: cannot write this kind of video; use {', '.join(CONTAINERS)}")
        return output / (camera.path.name if is_video_name(camera.path) else f"{camera.name}.mp4"), {}
    if not is_file:
        return None, _frame_names(
            camera, output / inner, lambda name: name if is_writable_name(name) else _png(name)
        )
    if camera.path.is_dir() or len(camera.given) > 1:
        raise InputError(f"{given}: for many frames, name a folder or a video ({', '.join(CONTAINERS)})")
    output_format(given)
    return None, {camera.path.absolute(): output}


def _frame_names(camera: Camera, folder: Path, rename: Callable[[Path], Path]) -> dict[Path, Path]:
    plan = plan_folder([path.absolute() for path in camera.given], folder, lambda name: {"": rename(name)})
    return {job.source: job.outputs[""] for job in plan.jobs}


def _png(name: Path) -> Path:
    return name.with_suffix(".png")


def _cameras(inputs: Sequence[Path]) -> list[Camera]:
    loose = [path for path in inputs if is_image_name(path) and not path.is_dir()]
    others = [Camera([path]) for path in dict.fromkeys(inputs) if path.is_dir() or not is_image_name(path)]
    return [*others, Camera(loose)] if loose else others


def _scene_file(camera: Camera, given: Path | None) -> Path | None:
    if given is None:
        return None
    return (given / f"{camera.name}.safetensors" if given.is_dir() else given).absolute()


def _settings(options: argparse.Namespace) -> Settings:
    return Settings(options.device, options.estimator, options.lights, progress=not options.ray)


def _guard(
    cameras: Sequence[Camera], options: argparse.Namespace, others: Sequence[Path] = ()
) -> OutputGuard:
    inputs = [*options.inputs, *others]
    passed_over: Counter[str] = Counter()
    for camera in cameras:
        try:
            source = camera.source(passed_over)
        except InputError:  # Reported when the camera is planned.
            continue
        inputs += source if isinstance(source, list) else []
    tell_passed_over(passed_over)
    return OutputGuard(inputs, overwrite=options.overwrite, skip_existing=options.skip_existing)


def _run(plans: Sequence[Callable[[], Job | None]], options: argparse.Namespace) -> int:
    with Report(len(plans), "camera") as report:
        jobs = []
        for plan in plans:
            try:
                job = plan()
            except InputError as error:
                report.fail(describe(error))
                continue
            jobs.append(job) if job else report.skip()
        outputs = [path for job in jobs for path in job.outputs]
        remove_leftovers(outputs)
        if options.ray and jobs:
            for job, outcome in map_on_ray(options.ray, _run_remotely, jobs, options.device):
                if isinstance(outcome, Exception):
                    report.fail(_describe(outcome, job))
                    continue
                for line in outcome:
                    say(line)
                report.succeed()
            remove_leftovers(outputs)
        else:
            for job in jobs:
                try:
                    job.run(say)
                except Exception as error:
                    report.fail(_describe(error, job))
                else:
                    report.succeed()
    return report.exit_code


def _run_remotely(job: Job) -> list[str]:
    """What the job has to say, for the terminal that started it."""
    lines: list[str] = []
    job.run(lines.append)
    return lines


def _describe(error: Exception, job: Job) -> str:
    return describe(error) if str(error).startswith(f"{job.name.absolute()}:") else describe(error, job.name)
