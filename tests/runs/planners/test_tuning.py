"""A planner that learns from outcomes: with a table where any planner would do, as it is quick."""

import json
import signal

import numpy as np
import pytest
import torch

import hierwrap
from hierwrap.cli.main import main
from hierwrap.policies.planners.advantages import AdvantageEstimator
from hierwrap.policies.planners.controls import read_table
from hierwrap.policies.planners.losses import actor_loss
from hierwrap.runs.folder import keep_stored_defaults
from hierwrap.runs.trainer import train
from tests.policies.llm.tiny import tiny_model
from tests.runs.planners import toys
from tests.runs.planners.configs import config


@pytest.fixture(scope="module")
def joint_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("joint")
    tuning = {"method": "hashed-actor", "learning_rate": 0.02, "rank": 8}
    return folder, train(config(planner=f"hf:{tiny_model()}", tuning=tuning), folder)


def test_a_model_and_its_executor_learn_together_and_an_untuned_model_fails(joint_run, tmp_path):
    folder, result = joint_run
    assert result.success_rate >= 0.9 and result.planner["fallbacks"] == 0
    assert result.planner["spec"] == f"lora:{folder / 'planner'}"
    assert result.details["choices"]["warning"] is None
    with pytest.warns(UserWarning, match="ignore its prompt"):
        control = train(config(planner=f"hf:{tiny_model()}", tune_planner=False), tmp_path)
    assert control.success_rate <= 0.4


def test_eval_load_and_compare_use_the_runs_adapter(joint_run, capsys, tmp_path):
    folder, result = joint_run
    assert hierwrap.load(folder).planner.adapter == folder / "planner"
    assert result.details["planner_steps"] == 0  # its own tuning is in env_steps
    borrowed = config(planner=f"lora:{folder / 'planner'}", tune_planner=False, steps=0, episodes=1)
    assert train(borrowed, tmp_path).details["planner_steps"] == result.env_steps == 9600
    assert main(["eval", str(folder), "--planner=random", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["planner"]["spec"] == "random"
    assert main(["compare", str(folder), "--json"]) == 0
    own, *controls = json.loads(capsys.readouterr().out)
    assert own["success_rate"] == result.success_rate
    assert [control["planner"]["spec"] for control in controls] == ["random", "first", "none"]
    assert all(control["success_rate"] <= 0.4 for control in controls)


@pytest.mark.filterwarnings("ignore:The model makes only")
@pytest.mark.parametrize("stage", ["train", "distil"])
def test_a_run_that_is_killed_while_tuning_resumes_to_the_same_weights(stage, tmp_path):
    short = config(planner=f"hf:{tiny_model()}", steps=960, tuning={"epochs": 1}, episodes=2)
    short = short.updated({"settings": {"independent-ppo": {"epoch_length": 20}}})

    def interrupt(now, done, total):
        if now == stage and done > total / 3:
            signal.raise_signal(signal.SIGINT)

    train(short, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(short, tmp_path / "killed", progress=interrupt)
    train(short, tmp_path / "killed", resume=True)
    adapters = (path.read_bytes() for path in tmp_path.glob("*/planner/adapter_model.safetensors"))
    assert next(adapters) == next(adapters)
    whole, killed = (
        hierwrap.load(tmp_path / name).executor.network for name in ("whole", "killed")
    )
    assert all(map(torch.equal, whole.parameters(), killed.parameters()))


@pytest.mark.filterwarnings("ignore:The model makes only")
def test_a_resume_may_change_distillation_until_that_has_begun(tmp_path):
    short = config(planner=f"hf:{tiny_model()}", steps=320, tuning={"epochs": 1}, episodes=2)
    changed = short.updated({"tuning": {"rank": 2}})

    def interrupt_in(stage):
        def progress(now, done, total):
            if now == stage:
                signal.raise_signal(signal.SIGINT)

        return progress

    with pytest.raises(KeyboardInterrupt):
        train(short, tmp_path / "cut", progress=interrupt_in("train"))
    with pytest.raises(ValueError, match="started with gamma"):
        train(short.updated({"tuning": {"gamma": 0.5}}), tmp_path / "cut", resume=True)
    with pytest.raises(KeyboardInterrupt):
        train(changed, tmp_path / "cut", resume=True, progress=interrupt_in("distil"))
    with pytest.raises(ValueError, match="started with rank=2, not 4"):
        train(short, tmp_path / "cut", resume=True)
    train(changed, tmp_path / "cut", resume=True)
    train(changed, tmp_path / "whole")
    cut, whole = tmp_path.glob("*/planner/adapter_model.safetensors")
    assert cut.read_bytes() == whole.read_bytes()


def test_a_run_that_began_with_the_hashed_actor_goes_on_with_it_under_the_default(tmp_path):
    default = config(planner=f"hf:{tiny_model()}")
    stored = default.updated({"tuning": {"epochs": 12, "learning_rate": 3e-3}})
    assert (default.tuning.method, stored.tuning.method) == ("auto", "hashed-actor")
    assert keep_stored_defaults(default, stored) == stored
    assert keep_stored_defaults(default.assigned(["tuning.epochs=6"]), stored).tuning.epochs == 6


def test_the_actor_itself_can_be_scored_and_answers_prompts_that_a_table_lacks(frozen, tmp_path):
    noisy = {"env": {"noisy": True, "errands": 1}}
    with pytest.warns(UserWarning, match="no answer to this prompt"):
        table = train(config(**noisy, steps=3200, frozen_executor=frozen()), tmp_path / "run")
    actor = hierwrap.evaluate(tmp_path / "run", planner=f"tuned:{tmp_path}/run/planner/actor")
    assert table.details["fallback_rate"] > 0.9
    assert (actor["success_rate"], actor["fallback_rate"]) == (1, 0)


def test_a_team_learns_an_assignment_that_needs_the_earlier_choices(frozen, tmp_path):
    team = {"env_id": "Posts-v0", "steps": 4800, "env": {"prize": 0.001}}
    result = train(config(**team, frozen_executor=frozen(**team)), tmp_path / "run")
    assert result.success_rate >= 0.9 and result.planner["spec"].startswith("table:")
    actor = hierwrap.evaluate(tmp_path / "run", planner=f"tuned:{tmp_path}/run/planner/actor")
    assert actor["success_rate"] >= 0.9


@pytest.mark.parametrize(("warm_start", "copies"), [(1.0, True), (0.25, False)])
def test_a_warm_start_copies_the_rule_and_outcomes_then_correct_it(
    warm_start, copies, frozen, tmp_path
):
    taught = {"env_id": "MisledErrands-v0", "tuning": {"warm_start": warm_start}, "steps": 6400}
    train(config(**taught, frozen_executor=frozen()), tmp_path / "run")
    answers = read_table(tmp_path / "run" / "planner")
    needed = {answer for q, answer in answers.items() if f"need the {answer}" in q.prompt}
    assert needed == ({"well", "mill"} if copies else {"well", "mill", "barn"})


def test_only_the_tasks_reward_counts_and_that_of_the_last_decision_too(
    frozen, tmp_path, monkeypatch
):
    seen, update = [], AdvantageEstimator.update

    def spy(self, transitions, *arguments):
        seen.extend(transitions)
        return update(self, transitions, *arguments)

    monkeypatch.setattr(AdvantageEstimator, "update", spy)
    # Every subgoal is reached and richly paid, and the task pays only as its episode ends.
    env = {"subgoal_weight": 1000.0, "prize": 50.0}
    result = train(config(env=env, steps=4800, frozen_executor=frozen()), tmp_path / "run")
    paid = {(round(t.reward, 6), t.ends_episode) for t in seen}
    assert paid == {(0, False), (0, True), (50 * 0.99, True)}  # in the second step
    answers = read_table(tmp_path / "run" / "planner")
    assert result.success_rate == 1 and all(f"need the {a}" in q.prompt for q, a in answers.items())


def test_tune_teaches_a_model_on_a_users_id_whose_prompts_never_recur(frozen, tmp_path):
    run, out = frozen(env={"noisy": True, "errands": 1}), tmp_path / "adapter"
    flags = [f"--planner=hf:{tiny_model()}", "--steps=1600", "--learning-rate=0.02", "--rank=8"]
    assert main(["tune", run, *flags, "--epochs=3", f"--out={out}"]) == 0
    env = toys.errands(f"lora:{out}", noisy=True)
    infos = [env.reset(seed=seed)[1] for seed in range(20)]
    assert all(info["subgoal"] == toys.PLACES[info["list"][0]] for info in infos)


def test_falcon_learns_over_a_users_executor(frozen, tmp_path):
    run, out = frozen(env={"errands": 1}), tmp_path / "controller"
    assert main(["falcon", run, "--decisions=320", f"--out={out}"]) == 0
    infos = [toys.errands(f"falcon:{out}").reset(seed=seed)[1] for seed in range(10)]
    assert all(info["subgoal"] == toys.PLACES[info["list"][0]] for info in infos)


def test_a_planner_that_takes_the_first_option_is_reported(tmp_path):
    hierwrap.register_planner("stubborn", lambda prompt: "well")
    with pytest.warns(UserWarning, match="took the first option"):
        result = train(config(planner="stubborn", tune_planner=False, steps=0), tmp_path / "run")
    choices = result.details["choices"]
    assert choices["first_option_rate"] == 1 and choices["subgoals"]["mill"]["chosen"] == 0
    assert choices["subgoals"]["mill"]["offered"] == choices["subgoals"]["well"]["chosen"] >= 32
    assert main(["report", str(tmp_path / "run"), f"--out={tmp_path / 'report.html'}"]) == 0
    page = (tmp_path / "report.html").read_text()
    assert "seems to ignore its prompt" in page and "<td>mill</td>" in page


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"planner": "random"}, "Only a local model"),
        ({"planner": "none"}, "Only a local model"),
        ({"tune_planner": False, "frozen_executor": "passage"}, "Add --tune-planner"),
        ({"frozen_executor": "passage"}, "are for qmix"),
        ({"tuning": {"gamma": 2}}, "gamma must be from 0 to 1"),
        ({"tuning": {"warm_start": 0.5}}, "needs a teacher"),
        ({"steps": 0}, "Raise --steps"),
        ({"tuning": {"method": "direct"}}, "Only a local model"),
        ({"tuning": {"learning_rate": 0}}, "learning_rate must be"),
    ],
)
def test_what_cannot_be_tuned_is_refused(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        train(config(**changes), tmp_path)


@pytest.mark.parametrize(
    "text", ["", "[]", '{"format": 2}', '{"format": 1, "answers": [["?", ["a"], "b"]]}']
)
def test_a_damaged_table_is_refused(text, tmp_path):
    (tmp_path / "table.json").write_text(text)
    with pytest.raises(ValueError, match="holds no table"):
        toys.errands(f"table:{tmp_path}")


def test_a_resume_keeps_a_stored_step_size_unless_it_gives_one():
    default = config()
    stored = default.assigned(["tuning.step_size=0.1"])
    assert keep_stored_defaults(default, stored) == stored
    given = default.assigned(["tuning.step_size=2"])
    assert keep_stored_defaults(given, stored).tuning.step_size == 2


def test_the_actors_loss_against_numbers_worked_out_on_paper():
    old, new = torch.tensor([[0.5, 0.5]]).log(), torch.tensor([[0.75, 0.25]]).log()
    loss = actor_loss(new, old, torch.tensor([[2.0, -1.0]]), targets=torch.tensor([[0, 1.0]]))
    assert loss.item() == pytest.approx(-(2 * 1.5 - 0.5) + np.log(4))


@pytest.mark.parametrize("preset", ["passage-outcomes", "foraging", "minigrid", "babyai"])
def test_a_shipped_preset_plays_its_tuned_adapter(preset, capsys):
    assert main(["eval", preset, "--episodes=2", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["planner"]["spec"].startswith("lora:") and result["success_rate"] >= 0.5
