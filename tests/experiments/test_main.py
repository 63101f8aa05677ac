"""The commands' arguments and errors. Nothing here trains."""

import os
import shlex

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from intrinsic_torch.experiments.locations import experiments
from intrinsic_torch.experiments.main import main


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def resolved(capsys, *arguments, command="train"):
    assert main(command, [*arguments, "--cfg", "job"]) == 0, capsys.readouterr().err
    return yaml.safe_load(capsys.readouterr().out)


@pytest.mark.parametrize("experiment", experiments())
def test_every_experiment_fits_its_schema(capsys, experiment):
    assert resolved(capsys, f"experiment={experiment}")["name"] == experiment


def test_evaluate_takes_the_settings_of_train(capsys):
    settings = ["experiment=shading_paper", "data=real_paper"]
    assert resolved(capsys, *settings, command="evaluate") == resolved(capsys, *settings)


def test_a_setting_that_no_yaml_file_gives_can_be_overridden(capsys):
    found = resolved(capsys, "experiment=shading_paper", "data=mit", "data.fold=2", "train.minutes=3")
    assert (found["data"]["name"], found["data"]["fold"], found["train"]["minutes"]) == ("mit", 2, 3.0)


def test_an_experiments_settings_for_one_data_set_apply_to_it_alone_and_yield_to_the_user(capsys):
    assert not resolved(capsys, "experiment=shading_paper")["boost"]["shared_prototypes"]
    boost = resolved(capsys, "experiment=shading_paper", "data=mit", "boost.ridge=2")["boost"]
    assert boost["shared_prototypes"] and boost["ridge"] == 2


@settings(max_examples=5)
@given(st.text("ab1é=,()[]{}$\\:' \"*", min_size=1, max_size=8))
def test_a_path_is_taken_as_typed(capsys, name):
    for path in (f"/{name}", f"x${{{name}}}"):
        assert resolved(capsys, "experiment=denoise", f"data.root={path}")["data"]["root"] == path


def test_the_users_own_experiment_builds_on_ours(capsys, tmp_path):
    (tmp_path / "mine/experiment").mkdir(parents=True)
    text = "# @package _global_\ndefaults: [denoise, _self_]\nsigma: 30\n"
    (tmp_path / "mine/experiment/strong.yaml").write_text(text)
    found = resolved(capsys, "--config-dir", "mine", "experiment=strong")
    assert (found["kind"], found["sigma"]) == ("paper_denoising", 30)


def test_the_users_own_data_file_builds_on_one_of_our_sets(capsys, tmp_path):
    (tmp_path / "mine/data").mkdir(parents=True)
    (tmp_path / "mine/data/lab.yaml").write_text("defaults: [mit, _self_]\nfold: 2\n")
    found = resolved(capsys, "--config-dir", "mine", "experiment=shading", "data=lab")["data"]
    assert (found["name"], found["fold"]) == ("mit", 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "experiment=NAME"),
        ("experiment=shadng", "no shadng; choose from"),
        ("experiment=shading data=imagenet", "no imagenet"),
        ("experiment=shading boost.n_expert=3", "boost.n_expert: no such setting"),
        ("experiment=shading +sead=3", "sead: no such setting"),
        ("experiment=shading boost.n_experts=many", "boost.n_experts"),
        ("experiment=shading boost.n_experts=0", "boost.n_experts: must be between"),
        ("experiment=shading boost.bandwidth=nan", "boost.bandwidth"),
        ("experiment=shading boost.patches=round", "boost.patches: must be one of"),
        ("experiment=shading train.batch_size=0", "batch_size"),
        ("experiment=shading compare=[huber]", "compare: must be one of"),
        ("experiment=grey further.second.train.steps=-1", "further.second.train.steps: must be at least 0"),
        ("experiment=grey noise.graphics=2", "noise.graphics: must be between"),
        ("experiment=grey sigmas=[25,-1]", "sigmas: must be above 0"),
        ("experiment=shading kind=run", "kind"),
        ("experiment=shading device=tpu", "tpu"),
        ("experiment=shading checkpoint=a.safetensors", "init=MODEL"),
        ("experiment=shading photos", "photos"),
    ],
)
def test_a_bad_setting_stops_at_once_with_its_name(capsys, arguments, cause):
    assert main("train", shlex.split(arguments)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not os.listdir()  # noqa: PTH208


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("experiment=shading data=bsd", "cannot use bsd"),
        ("experiment=shading data=folder", "data.root"),
        ("experiment=denoise data.root=.", "add data=folder"),
        ("experiment=denoise data=bsd data.root=absent", "absent: no such folder"),
        ("experiment=denoise init=absent.safetensors", "absent.safetensors"),
        ("experiment=denoise init=shading_small", "a shading model"),
        (f"experiment=denoise hydra.run.dir={os.devnull}/run", os.devnull),
    ],
)
def test_unusable_data_models_and_folders_get_one_line(capsys, arguments, cause):
    assert main("train", shlex.split(arguments)) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
