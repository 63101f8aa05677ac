import pytest

from intrinsic_torch.experiments.main import main


@pytest.mark.parametrize("name", ["grey", "colour"])
def test_a_short_run_of_a_shipped_experiment_learns_to_denoise(name, run, tmp_path):
    tiny = ["stage.widths=[8,8]", "stage.blocks=[1,1]", "gauge_width=4", "crop=32", "train.warmup_steps=2"]
    data = ["data=photos", "data.limit=1", "sigmas=[25]"]
    scores = run(
        "train", tmp_path, f"experiment={name}", *tiny, *data, "train.steps=80", "train.learning_rate=0.01"
    )
    assert scores["model"]["psnr_25"] > scores["input"]["psnr_25"] + 4


@pytest.mark.parametrize("setting", ["train.momentum=1", "train.expert_speed=0", "stage.feature_gain=0"])
def test_a_setting_that_cannot_work_is_named(setting, tmp_path, capsys):
    assert main("train", ["experiment=grey", setting, f"hydra.run.dir={tmp_path}"]) == 1
    assert setting.split(".")[1].split("=")[0] in capsys.readouterr().err
