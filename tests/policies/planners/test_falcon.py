import signal
from dataclasses import asdict

import numpy as np
import pytest

import hierwrap
from hierwrap.cli.main import main
from hierwrap.policies.planners.falcon import CHANNELS, read_falcon, write_falcon
from hierwrap.policies.planners.falcon_network import Falcon, Settings
from hierwrap.policies.storage import write_tensors
from hierwrap.policies.training import run_stages
from hierwrap.registry.shipped import shipped_run
from hierwrap.runs.config import read_config
from hierwrap.runs.planners.falcon import (
    FalconRL,
    make_task,
    new_network,
    success_rate,
    train_controller,
)

STATE = np.array([1.0, 0.5])


def network(**settings):
    return Falcon(features=2, actions=2, settings=Settings(**settings))


def test_a_resonant_node_shrinks_to_the_overlap():
    falcon = network(state_vigilance=0.7)
    falcon.learn(STATE, 0, 0.8)
    falcon.learn(np.array([0.8, 0.6]), 0, 0.6)  # the state matches by 1.7 / 2, the value by 0.8
    states, actions, values = (channel[:-1] for channel in falcon.weights)
    np.testing.assert_allclose(states, [[0.8, 0.5, 0, 0.4]], atol=1e-6)
    np.testing.assert_allclose(actions, [[1, 0]])
    np.testing.assert_allclose(values, [[0.6, 0.2]], atol=1e-6)
    assert falcon.values(STATE) == pytest.approx([0.6 / 0.8, 0.5])


def test_a_clash_of_values_makes_a_new_node_unless_the_state_matches_perfectly():
    falcon = network(state_vigilance=0.2)
    falcon.learn(STATE, 0, 0.9)
    falcon.learn(STATE, 0, 0.2)
    np.testing.assert_allclose(falcon.weights[2][:-1], [[0.2, 0.8]], atol=1e-6)
    falcon.learn(np.array([0.8, 0.6]), 0, 0.9)
    np.testing.assert_allclose(falcon.weights[2][:-1], [[0.2, 0.8], [0.9, 0.1]], atol=1e-6)


def test_the_bounded_update_against_numbers_worked_out_on_paper():
    falcon = network()
    falcon.update(STATE, 1, reward=0.3, next_value=1.0)  # 0.5 + 0.5 (0.3 + 0.9 - 0.5) (1 - 0.5)
    assert falcon.values(STATE) == pytest.approx([0.5, 0.675])


def test_it_learns_the_simulated_task_and_then_plans_from_its_file(tmp_path):
    config = read_config("navigation").assigned(["n_agents=2", "episode_seeds=32-bit"])
    task = make_task(config, None)
    falcon = new_network(task, Settings())
    assert success_rate(falcon, task, config) < 0.3
    run_stages([FalconRL(falcon, task, 125, config)])
    assert success_rate(falcon, task, config) > 0.6
    write_falcon(path := tmp_path / "a file", falcon)
    _, infos = hierwrap.parallel_env("HierNavigation-v0", planner=f"falcon:{path}").reset(seed=0)
    assert infos["agent_0"]["subgoal_source"] == "falcon"
    with pytest.raises(ValueError, match="another environment"):
        hierwrap.parallel_env("HierPassage-v0", planner=f"falcon:{path}").reset()
    path.write_bytes(path.read_bytes()[:99])
    with pytest.raises(ValueError, match="no FALCON controller"):
        hierwrap.parallel_env("HierNavigation-v0", planner=f"falcon:{path}")


def test_the_command_goes_on_from_the_simulated_task_to_a_frozen_executor(tmp_path):
    first, second = tmp_path / "simulated", tmp_path / "real"
    flags = ["--decisions=256", "--set=worlds=128", "--set=n_agents=2", "--set=max_steps=16"]
    assert main(["falcon", "navigation", *flags, f"--out={first}"]) == 0
    run = str(shipped_run("navigation"))
    assert main(["falcon", run, *flags, f"--start={first}", f"--out={second}"]) == 0
    assert len(read_falcon(second).weights[0]) > len(read_falcon(first).weights[0]) > 1
    assert main(["falcon", "navigation", f"--out={first}"]) == 2


def test_ctrl_c_saves_a_controller_and_the_same_call_goes_on(tmp_path):
    config, seen = read_config("navigation").assigned(["worlds=128", "n_agents=1"]), []

    def note(stage, done, total):
        seen.append(done)
        if len(seen) == 2:
            signal.raise_signal(signal.SIGINT)

    def train(decisions=512):
        return train_controller(config, None, tmp_path / "out", Settings(), decisions, None, note)

    with pytest.raises(KeyboardInterrupt):
        train()
    saved = len(read_falcon(tmp_path / "out.checkpoint").weights[0])
    with pytest.raises(ValueError, match="decisions=512"):
        train(decisions=640)
    assert len(train()[0].weights[0]) > saved > 1 and seen == [128, 256, 384, 512]
    assert not (tmp_path / "out.checkpoint").exists()
    train_controller(config, None, tmp_path / "unbroken", Settings(), 512)
    resumed, unbroken = (read_falcon(tmp_path / name).weights for name in ("out", "unbroken"))
    assert all(map(np.array_equal, resumed, unbroken))


def test_a_checkpoint_of_the_first_release_resumes(tmp_path):
    config, seen = read_config("navigation").assigned(["worlds=128", "n_agents=1"]), []
    table = config.to_table()
    del table["env_workers"], table["settings"]["qmix"]["sharing"]
    channels = zip(CHANNELS, new_network(make_task(config, None), Settings()).weights, strict=True)
    notes = {"job": [table, "None", "None", asdict(Settings()), 256], "rounds": 1}
    write_tensors(tmp_path / "out.checkpoint", dict(channels), notes)
    train_controller(
        config, None, tmp_path / "out", Settings(), 256, None, lambda *a: seen.append(a)
    )
    assert seen == [("falcon", 256, 256)]


@pytest.mark.filterwarnings("ignore:.*no usable subgoal")  # in a corner, both are blocked
def test_a_controller_that_is_held_to_some_subgoals_names_no_other(tmp_path):
    flags = ["--decisions=128", "--set=worlds=128", "--set=n_agents=1", f"--out={tmp_path / 'f'}"]
    assert main(["falcon", "navigation", *flags, "--subgoals", "up"]) == 2
    assert main(["falcon", "navigation", *flags, "--subgoals", "west", "south"]) == 0
    _, info = hierwrap.batched_env(
        "HierNavigation-v0", 16, planner=f"falcon:{tmp_path / 'f'}", fallback="none"
    ).reset(seed=0)
    assert set(info["subgoal"].flat) - {""} == {"west", "south"}


def test_too_few_decisions_to_learn_from_are_refused(tmp_path, capsys):
    assert main(["falcon", "navigation", "--decisions=1", f"--out={tmp_path / 'f'}"]) == 2
    assert "Raise --decisions" in capsys.readouterr().err
