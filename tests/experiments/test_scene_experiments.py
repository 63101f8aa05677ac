from intrinsic_torch import Scene
from intrinsic_torch.data.street import Street
from intrinsic_torch.io.images import write_image

SMALL = [
    "experiment=eigenspace",
    "street.frames=60",
    "street.height=48",
    "street.width=64",
    "street.days=0.5",
]


def test_eigenspace_gives_the_papers_table_and_figures_and_a_scene_that_scores_the_same(
    run, figures, tmp_path
):
    trained = run("train", tmp_path / "train", *SMALL)
    assert (
        trained["interpolation"]["flicker_left"]
        < trained["nearest"]["flicker_left"]
        < trained["gain_only"]["flicker_left"]
    )
    table = [row for name, row in trained.items() if name.startswith("lookup")]
    assert table[-1]["ratio"] >= 0.99 and table[0]["compression"] > table[-1]["compression"] > 1
    drawn = {path.stem for path in (tmp_path / "train" / "figures").iterdir()}
    assert drawn == {"coordinates", "cumulative_ratio", "lookup", "normalised"}
    model = tmp_path / "train" / "model.safetensors"
    assert Scene.load(model).size == (48, 64)
    assert (
        run("evaluate", tmp_path / "score", *SMALL, f"checkpoint={model}")["interpolation"]
        == trained["interpolation"]
    )


def test_eigenspace_takes_a_folder_of_grey_frames(run, tmp_path):
    for number, frame in enumerate(Street(20, 40, 50, days=0.2, traffic=0).images()):
        write_image(tmp_path / "frames" / f"{number}.png", frame[..., 1])
    scores = run(
        "evaluate",
        tmp_path / "run",
        "experiment=eigenspace",
        "data=folder",
        f"data.root={tmp_path / 'frames'}",
    )
    assert scores["interpolation"]["flicker_left"] < 0.5


def test_the_light_network_learns_from_scratch_and_the_shipped_one_is_better(run, curve, tmp_path):
    small = ["experiment=foreground", "data=photos", "crop=48", "crops=96", "train.warmup_steps=3"]
    trained = run("train", tmp_path, *small, "train.steps=60", "train.batch_size=8")
    before, after = curve(tmp_path, "training/loss/validation")
    assert after < 0.8 * before
    assert trained["network"]["light_error"] < 0.9 * trained["no light, threshold"]["light_error"]
    shipped = run("evaluate", tmp_path / "score", *small, "data.split=validation")
    assert shipped["network"]["f_measure"] > trained["network"]["f_measure"] + 0.1
    assert shipped["network"]["light_error"] < shipped["no light, threshold"]["light_error"] / 2
    assert (
        shipped["network"]["light_error_in_objects"]
        < shipped["all light, threshold"]["light_error_in_objects"] / 4
    )
