"""A frame, an imperfect estimate of its background, and the truth about their difference."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from intrinsic_torch.data.batches import Batch, Crops, Pair
from intrinsic_torch.data.camera import jpeg
from intrinsic_torch.data.synthetic.canvas import Canvas, coverage, slopes, soften
from intrinsic_torch.data.synthetic.surveillance import distractors
from intrinsic_torch.data.synthetic.surveillance.objects import Objects, objects
from intrinsic_torch.data.synthetic.surveillance.sunlight import Sunlight, surfaces, warm
from intrinsic_torch.images.filters import dilate, gaussian_blur
from intrinsic_torch.scene.view import OFFSET


@dataclass
class _Layers:
    """One batch under construction. Pictures are logs of encoded values."""

    frame: Tensor
    background: Tensor
    light: Tensor
    """The true log light of the frame over that of the background."""
    estimate: Tensor
    """The log light of the background over that of the reflectance."""
    deviation: Tensor
    content: Tensor
    """Where the frame differs from its background by more than light."""
    unsteady: Tensor
    """1 for the crops whose light changes."""


class SurveillanceCrops:
    """Makes batches for `scene.network.light_loss`, which describes their layout, from uint8 photos."""

    def __init__(self, photos: list[Tensor], size: int, device: torch.device) -> None:
        smaller = [
            F.interpolate(each[None], scale_factor=scale, mode="bilinear", antialias=True)[0]
            for scale in (0.7, 0.55, 0.4, 0.4)
            for each in photos
        ]
        self._photos = Crops([Pair("", each, each) for each in photos + smaller], device)
        self._size = size

    def __call__(self, count: int, generator: torch.Generator) -> Batch:
        canvas = Canvas(count, self._size, generator)
        layers = self._lit(canvas)
        self._add_sky(canvas, layers)
        self._change_ground(canvas, layers)
        foreground, ghost = self._add_objects(canvas, layers)
        return self._record(canvas, layers, foreground, ghost)

    def _photo(self, canvas: Canvas) -> Tensor:
        return (self._photos.sample(canvas.count, canvas.size, canvas.generator).observed / 255 + 0.02).log_()

    def _lit(self, canvas: Canvas) -> _Layers:
        """The background's light is the usual one, or a blend of those just before and after the frame's."""
        albedo, tilt = surfaces(canvas, self._photo(canvas), self._photo(canvas))
        # On flat ground under a constant sun, nothing changes but the shadows.
        complex_light = canvas.either(0.3, canvas.uniform(0, 0.2), torch.ones_like(canvas.uniform()))
        tilt = tilt * complex_light
        sun, other = Sunlight(canvas, tilt), Sunlight(canvas, tilt).at()
        usual, gap = other * canvas.uniform(-0.6, 1).clamp(min=0), canvas.log_uniform(0.1, 1.5)
        now, nearby = sun.at() * canvas.chance(0.9), sun.at(-gap).lerp(sun.at(gap), canvas.uniform())
        now, nearby, usual = (
            each - each[..., ::4, ::4].flatten(2).median(2).values[..., None, None]
            for each in (now, nearby, usual)
        )
        estimate = (nearby - usual) * canvas.uniform(0.5, 1.3).clamp(max=1) * canvas.chance(0.55)
        # The scene gives the network only the broad part of its estimate.
        estimate = soften(estimate, 2).lerp(soften(estimate, 4), canvas.uniform(0.3, 2).clamp(max=1))
        changing = canvas.chance(0.75) * canvas.uniform(0.1, 3).clamp(max=1)
        haze = canvas.log_uniform(0.02, 0.35) * canvas.swell(canvas.uniform(30, 120))
        haze = haze * (1 + warm(canvas, 0.4 * canvas.normal())) + 0.15 * canvas.normal()
        cast = canvas.log_uniform(0.005, 0.08) * canvas.swell(90.0, 3)
        tone = 0.12 * canvas.normal() * (albedo - albedo.mean((2, 3), keepdim=True))
        # Cameras boost colours, and crush the blue of a low sun.
        crushed = (
            soften((now + estimate).mean(1, keepdim=True), 2)
            * canvas.normal()
            * canvas.log_uniform(0.02, 0.6)
        )
        crushed = changing * crushed * torch.tensor([0.1, 0, -1], device=canvas.device).view(3, 1, 1)
        light = changing * (now - usual - estimate) + complex_light * (
            (0.15 + changing) * (haze + cast + tone) + crushed
        )

        # The usual deviation is broadly highest where this light is, or where some other one is.
        typical = canvas.either(
            0.5, soften(light.abs(), 8), soften((other - other.mean((2, 3), keepdim=True)).abs(), 2)
        )
        typical = typical.mean(1, keepdim=True) / (typical.mean((1, 2, 3), keepdim=True) + 0.02)
        deviation = light.abs().mean((1, 2, 3), keepdim=True) * (1 + (typical - 1) * canvas.uniform())
        # The light may be new to the camera, or calmer than usual.
        deviation = deviation * canvas.either(
            0.2, canvas.log_uniform(0.03, 0.3), canvas.log_uniform(0.3, 1.6)
        )
        deviation = (
            deviation + canvas.chance(0.12) * canvas.log_uniform(0.02, 0.3) * canvas.swell(40.0).sigmoid()
        )
        background = albedo + usual + estimate
        return _Layers(
            background + light,
            background,
            light,
            estimate,
            deviation,
            torch.zeros_like(deviation),
            changing.sign(),
        )

    def _add_sky(self, canvas: Canvas, layers: _Layers) -> None:
        """Clouds are content. The sky's light is the change of the clear sky behind them."""
        down = canvas.pixels()[1] + canvas.uniform(0, 8) * canvas.swell(canvas.log_uniform(8, 60))
        sky = coverage(canvas.uniform(-35, 80) - down, 1.5) * canvas.chance(0.2)
        usual = distractors.clear_sky(canvas)
        now = usual.lerp(distractors.clear_sky(canvas), canvas.uniform() * canvas.chance(0.8))
        opacity, colour = distractors.clouds(canvas)
        opacity = opacity * canvas.chance(0.85)
        light, now = now - usual, now.lerp(colour, opacity)
        # In minutes of video the background has clouds too, elsewhere.
        usual = usual.lerp(colour.flip(3), opacity.flip(3) * canvas.uniform() * canvas.chance(0.35))
        layers.frame, layers.background = layers.frame.lerp(now, sky), layers.background.lerp(usual, sky)
        layers.light = layers.light.lerp(light, sky)
        layers.estimate = layers.estimate.lerp(layers.estimate.mean((2, 3), keepdim=True), sky)
        change = (now - usual).abs().mean((1, 2, 3), keepdim=True) * canvas.log_uniform(0.15, 1.5)
        layers.deviation, layers.content = layers.deviation.lerp(change, sky), sky

    def _change_ground(self, canvas: Canvas, layers: _Layers) -> None:
        """Tracks, puddles and dug earth: a new texture, in much the same colour, with no outline."""
        where = coverage(canvas.swell(50.0) + canvas.uniform(-0.5, 1.5), 1.0) * canvas.chance(0.13)
        where = where * (layers.content == 0)
        photo = self._photo(canvas)
        texture = (photo - soften(photo, 8)).lerp((photo - soften(photo, 8)).mean(1, keepdim=True), 0.5)
        lost = (layers.background - soften(layers.background, 4)) * canvas.uniform(0.3, 1)
        change = where * (texture * canvas.log_uniform(0.2, 1) - lost)
        layers.frame = layers.frame + change
        layers.deviation = layers.deviation + soften(change.abs().mean(1, keepdim=True), 8) * canvas.uniform(
            0.5, 1.5
        )
        layers.content = torch.maximum(layers.content, where)

    def _add_objects(self, canvas: Canvas, layers: _Layers) -> tuple[Tensor, Tensor]:
        """Return where objects are, and where the background holds one that has left."""
        empty = layers.frame
        exposure = (empty.mean((1, 2, 3), keepdim=True) + 0.8) * canvas.uniform(0.2, 0.8)
        lit = soften(layers.light + layers.estimate, 4) * canvas.uniform() + exposure
        shade = (
            canvas.uniform(0.08, 1.15) * canvas.chance(0.65) * (1 + warm(canvas, canvas.uniform(-0.04, 0.2)))
        )
        throw = torch.cat([canvas.uniform(-1.6, 1.6), canvas.uniform(-0.6, 0.4)], 1)

        rows, *singles = (
            objects(canvas, empty - lit, self._photo(canvas), throw, crowded) for crowded in (0.25, 0, 0)
        )
        # A car park's background holds a blur of the cars that usually stand in it.
        is_lot = rows.place.amax((2, 3), keepdim=True) > 0
        pairs = zip(rows.occupied(canvas), singles[1], strict=True)
        left = Objects(
            *(torch.where(is_lot, parked.roll(1, 3), single.roll(1, 0)) for parked, single in pairs)
        )
        has_left = (canvas.uniform() < torch.where(is_lot, 0.6, 0.16)) * canvas.uniform(0.45, 1.6).clamp(
            max=1
        )
        ghost = left.cover * has_left
        shaded = layers.background - shade * left.shadow * has_left
        mixed = gaussian_blur(
            torch.cat([left.paint + exposure, ghost], 1), is_lot * canvas.uniform(0, 1.6), 2
        )
        layers.background = shaded.lerp(mixed[:, :3], mixed[:, 3:])
        ghost = ghost.sign()

        foreground, shadows = torch.zeros_like(ghost), torch.zeros_like(ghost)
        shares: list[Tensor | float] = [torch.where(is_lot, 0.8, 0.3), 0.55, 0.3]
        for share, (cover, shadow, paint, _) in zip(shares, (rows.occupied(canvas), *singles), strict=True):
            present = canvas.uniform() < share
            shadow = (shadow * present * (1 - foreground) - shadows).clamp_(min=0)
            # Some shadows are of things outside the crop.
            cover = cover * present * canvas.chance(0.96)
            layers.frame = (layers.frame - shade * shadow).lerp(paint + lit, cover)
            foreground, shadows = torch.maximum(foreground, cover), shadows + shadow
        # Heaps, cabins and machines, too close together to have outlines of their own.
        heaps = canvas.noise(canvas.uniform(5, 14), stretch=2.0, faceted=True) + canvas.swell(50.0)
        heaps = coverage(heaps - canvas.uniform(0, 1.5), 0.2) * canvas.chance(0.1)
        pattern = self._photo(canvas)
        pattern = (pattern - pattern.mean((2, 3), keepdim=True)) * canvas.uniform(0.7, 1.4)
        paint = (
            pattern + empty.mean((2, 3), keepdim=True) + canvas.uniform(-0.6, 0.1) + 0.08 * canvas.normal(3)
        )
        layers.frame, foreground = layers.frame.lerp(paint, heaps), torch.maximum(foreground, heaps)
        layers.deviation = layers.deviation + soften(heaps, 16) * canvas.log_uniform(0.05, 0.5)
        # The shadows of objects are light like any other. In steady light the band keeps them.
        layers.light = layers.light - shade * (shadows - left.shadow * has_left) * (1 - layers.content) * (
            1 - torch.maximum(foreground, ghost)
        )
        # In busy places the usual deviation is partly that of the objects.
        busy = soften(torch.maximum(ghost, foreground * canvas.chance(0.6)), 8) * canvas.chance(0.6)
        layers.deviation = layers.deviation + busy * canvas.log_uniform(0.03, 0.6)
        layers.content = torch.maximum(layers.content, torch.maximum(foreground, ghost))
        return foreground, ghost * (1 - foreground)

    def _record(self, canvas: Canvas, layers: _Layers, foreground: Tensor, ghost: Tensor) -> Batch:
        """What a camera makes of the layers: exposure, blur, shake, noise, a clock and compression."""
        exposure = canvas.either(0.2, canvas.uniform(-1.6, 0.8), canvas.uniform(-0.3, 0.25))
        grey, swapped, blur = canvas.uniform() < 0.1, canvas.uniform() < 0.1, canvas.uniform(0.3, 0.95)

        def seen(logs: Tensor) -> Tensor:
            picture = (logs + exposure).exp()
            picture = torch.where(
                grey, picture.mean(1, keepdim=True), torch.where(swapped, picture.flip(1), picture)
            )
            return gaussian_blur(picture, blur, 2)

        frame, background, lit = map(
            seen, (layers.frame, layers.background, layers.background + layers.light)
        )
        leaves = coverage(canvas.swell(25.0) - canvas.uniform(0.3, 3), 0.7) * canvas.uniform(0, 1.2)
        sway = canvas.log_uniform(0.02, 0.5) * canvas.normal(2) + leaves * canvas.swell(8.0, 2)
        across, down = slopes(frame)
        shake = across * sway[:, :1].clamp(-1, 1) + down * sway[:, 1:].clamp(-1, 1)
        # Amid changing light, a shaken edge looks like a shaded one, and nothing is lost if it goes too.
        frame, lit = frame + shake, lit + shake * layers.unsteady * (layers.content == 0)
        streaks = distractors.rain(canvas) * canvas.chance(0.12)
        frame = frame.lerp(canvas.uniform(0.7, 1), streaks)
        grain, noise = canvas.log_uniform(0.3, 5) / 255, canvas.normal(3, canvas.size)
        frame = frame + grain * (noise[:, :1] + 0.5 * noise * ~grey)

        box, (now, *others) = distractors.clock(canvas, 3)
        shown, ink = canvas.chance(0.11), canvas.either(0.8, canvas.uniform(0.8, 1), canvas.uniform(0, 0.15))
        panel, usual = box * shown * canvas.chance(0.4), shown * others[0].lerp(others[1], canvas.uniform())
        outlined = shown * canvas.chance(0.5)
        frame = frame.lerp(1 - ink, panel.maximum(outlined * dilate(now))).lerp(ink, shown * now)
        panel = panel.maximum(outlined * dilate(usual))
        background, lit = (
            each.lerp(1 - ink, panel).lerp(ink, usual).clamp(0, 1) for each in (background, lit)
        )
        frame = canvas.either(
            0.75, jpeg(frame, canvas.uniform(55, 97), canvas.uniform() < 0.8), frame.clamp(0, 1)
        )

        offset = OFFSET / 255
        frame, background, lit = ((each + offset).log() for each in (frame, background, lit))
        edges = torch.hypot(*slopes(background[:, 1:2]))
        jitter = edges * (0.05 + canvas.uniform(0.2, 1) * soften(sway.abs().mean(1, keepdim=True), 8))
        jitter = jitter + (grain + 0.004) * 0.7 / background[:, 1:2].exp()
        jitter = jitter + shown * (others[0] - others[1]).abs().maximum(
            (now - others[0]).abs()
        ) * canvas.uniform(0, 0.7)
        deviation = gaussian_blur(torch.hypot(layers.deviation, jitter), torch.ones_like(blur), 2)
        deviation = deviation * canvas.log_uniform(0.6, 1.6)
        content = torch.maximum(layers.content, torch.maximum(box * shown, (4 * streaks).clamp(max=1)))
        content = (1.5 * gaussian_blur(content, blur, 2)).clamp(max=1)
        cover = gaussian_blur(torch.cat([foreground * (1 - box * shown), ghost], 1), blur, 2)
        return Batch(
            torch.cat([frame, background, layers.estimate.mean(1, keepdim=True), deviation], 1),
            torch.cat([lit - background, (cover > 0.35).float(), content], 1),
        )
