"""The methods in which the language model itself is the policy, on tiny random models."""

import json
from contextlib import closing

import numpy as np
import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file

import hierwrap
from hierwrap.cli.main import main
from hierwrap.core.questions import Question
from hierwrap.policies.llm import LocalLLM
from hierwrap.policies.llm.backbone import load_backbone
from hierwrap.policies.llm.finetune import Settings, finetune
from hierwrap.policies.llm.output_adapter import check_plain_logits
from hierwrap.policies.planners import frozen_model
from hierwrap.policies.planners.output_layer import OutputLayerLearner
from hierwrap.runs.config import read_config
from hierwrap.runs.metrics import read_metrics
from hierwrap.runs.numeric.executors import make_env
from hierwrap.runs.numeric.tuning_methods import planner_learner_for
from hierwrap.runs.trainer import train
from tests.policies.llm.tiny import KINDS, tiny_model, tiny_tokenizer
from tests.runs.interrupts import interrupt_halfway
from tests.runs.planners import toys
from tests.runs.planners.configs import config

METHODS = ["output-layer", "direct"]
ALL_METHODS = [*METHODS, "self-imitation"]
RATES = {"output-layer": None, "direct": 0.01, "self-imitation": 0.01}
ONE_ERRAND = {"errands": 1, "distance": 1}
WEIGHTS = "planner/adapter_model.safetensors"


def tuned(method, kind="causal", **changes):
    tuning = {"method": method, "learning_rate": RATES[method], "rollout": 32}
    short = config(planner=f"hf:{tiny_model(kind)}", tuning=tuning, env=ONE_ERRAND, worlds=8)
    return short.updated(changes)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", METHODS)
def test_a_model_learns_over_a_frozen_executor(method, kind, frozen, tmp_path):
    short = tuned(method, kind, steps=2400, frozen_executor=frozen())
    if (method, kind) == ("direct", "encoder-decoder"):  # at a higher rate, rounding decides
        short = short.updated({"steps": 4000, "tuning": {"learning_rate": 0.004}})
    result = train(short, tmp_path / "run")
    assert result.planner["spec"] == f"lora:{tmp_path / 'run' / 'planner'}"
    assert (result.success_rate, result.planner["fallbacks"]) == (1, 0)
    last_point = read_metrics(tmp_path / "run")[-1]
    assert (last_point["planner"], last_point["success_rate"]) == ("llm", 1)


@pytest.mark.parametrize("method", METHODS)
def test_a_model_and_its_executor_learn_together(method, tmp_path):
    assert train(tuned(method, steps=3200), tmp_path).success_rate == 1
    first, *_, last = read_metrics(tmp_path)
    assert last["train_return"] > first["train_return"]
    assert last["subgoals_reached"] > first["subgoals_reached"]
    assert last["planner_entropy"] < first["planner_entropy"]
    assert last["executor_entropy"] < first["executor_entropy"]
    assert last["planner_kl"] > 0.5


@pytest.mark.parametrize("method", METHODS)
def test_a_team_learns_to_take_different_posts(method, frozen, tmp_path):
    team = {"env_id": "Posts-v0", "env": {"posts": 2, "errands": None, "distance": None}}
    executor = frozen(**team)
    result = train(tuned(method, **team, steps=1200, frozen_executor=executor), tmp_path / "run")
    assert result.success_rate == 1
    assert hierwrap.evaluate(tmp_path / "run", planner=f"hf:{tiny_model()}")["success_rate"] == 0


@pytest.mark.filterwarnings("ignore:The planner .* gave no usable subgoal")
@pytest.mark.parametrize("kind", KINDS)
def test_free_text_is_tuned_directly_by_default(kind, frozen, tmp_path):
    # The model starts out able to tell the prompts apart, but it is mostly wrong about both.
    prompts = [f"You need the {place}.\nName the next subgoal." for place in toys.PLACES[:2]]
    pairs = [(prompts[0], reply) for reply in "aaab"] + [(prompts[1], reply) for reply in "abbb"]
    settings = Settings(epochs=60, learning_rate=0.005)
    start = finetune(tiny_model(kind, width=96), pairs, tmp_path / "start", settings)
    free = config(
        env_id="FreeErrands-v0",
        planner=f"lora:{start}?max_tokens=3",
        tuning={"rollout": 32},
        worlds=8,
        steps=1600,
        frozen_executor=frozen(env_id="FreeErrands-v0"),
    )
    result = train(free, tmp_path / "run")
    assert json.loads((tmp_path / "run/planner/tuning.json").read_bytes())["method"] == "direct"

    def log_odds_of_being_right(adapter):
        llm = LocalLLM(adapter=adapter)
        (a, b), (other_a, other_b) = (llm.option_probabilities(each, "ab") for each in prompts)
        return np.log(b / a) + np.log(other_a / other_b)

    gain = log_odds_of_being_right(tmp_path / "run/planner") - log_odds_of_being_right(start)
    assert gain > 0.5
    if kind == "causal":  # how far the tiny T5 gets in so few steps depends on the CPU's rounding
        assert (result.success_rate, result.details["fallback_rate"]) == (1, 0)
    assert hierwrap.evaluate(tmp_path / "run", planner=free.planner)["success_rate"] == 0


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ALL_METHODS)
def test_exactly_the_adapters_weights_change(method, kind, frozen, tmp_path):
    backbone = load_backbone(tiny_model(kind))
    bystander = finetune(backbone, [("up", "north")], tmp_path / "bystander", Settings(epochs=1))
    LocalLLM(adapter=bystander)("up")  # puts that adapter on the backbone
    before = {weights: weights.clone() for weights in backbone.model.parameters()}

    train(tuned(method, kind, steps=160, frozen_executor=frozen()), tmp_path / "run")
    assert load_backbone(tiny_model(kind)) is backbone
    assert all(torch.equal(weights, copy) for weights, copy in before.items())
    assert not any(weights.requires_grad for weights in backbone.model.parameters())
    adapter = load_file(tmp_path / "run" / WEIGHTS)
    assert all(".lora_" in name for name in adapter)
    assert all(weights.any() for name, weights in adapter.items())  # lora_B starts at zero
    assert all(("lm_head" in name) == (method == "output-layer") for name in adapter)


@pytest.mark.parametrize("method", ALL_METHODS)
def test_a_killed_run_resumes_to_the_same_adapter(method, tmp_path, monkeypatch):
    monkeypatch.setattr(frozen_model, "_MAX_CACHED_NUMBERS", 20_000)  # so that some are dropped
    epochs = {"independent-ppo": {"epoch_length": 10}}
    short = tuned(method, steps=240, settings=epochs, env={"noisy": True}, episodes=2)
    short = short.updated({"tuning": {"novelty": 1.0}})
    if method == "self-imitation":  # the run is killed while it holds the random start's decisions
        short = short.updated({"tuning": {"random_start": 0.6}})
    train(short, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train(short, tmp_path / "killed", progress=interrupt_halfway)
    assert 0 < len(read_metrics(tmp_path / "killed")) < len(read_metrics(tmp_path / "whole"))
    train(short, tmp_path / "killed", resume=True)
    whole = (tmp_path / "whole" / WEIGHTS).read_bytes()
    assert (tmp_path / "killed" / WEIGHTS).read_bytes() == whole


@pytest.mark.filterwarnings("ignore:Model has `tie_word_embeddings")
@pytest.mark.parametrize("start", ["no adapter", "direct", "output-layer"])
@pytest.mark.parametrize("kind", KINDS)
def test_plain_peft_gives_the_policy_that_the_output_layer_learnt(
    kind, start, frozen, tmp_path, monkeypatch
):
    short = tuned("output-layer", kind, steps=320, frozen_executor=frozen())
    if start != "no adapter":
        train(tuned(start, kind, steps=160, frozen_executor=short.frozen_executor), tmp_path / "a")
        short = short.updated({"planner": f"lora:{tmp_path / 'a' / 'planner'}"})
    # Two of these options have tokens that training never met.
    question = Question("You need the barn now.", ("well", "barn", "chapel", "market"))
    learnt = []
    save = OutputLayerLearner.save

    def spy(learner, folder):
        learnt.append(learner._policy([question])[0])
        save(learner, folder)

    monkeypatch.setattr(OutputLayerLearner, "save", spy)
    train(short, tmp_path / "run")

    auto = peft.AutoPeftModelForCausalLM if kind == "causal" else peft.AutoPeftModelForSeq2SeqLM
    model = auto.from_pretrained(tmp_path / "run" / "planner")
    tokens = load_backbone(tiny_model(kind)).tokens
    scores = []
    for option in question.options:
        prompt, reply = tokens.pair(question.prompt, option)
        if kind == "causal":
            inputs = {"input_ids": [prompt + reply], "labels": [[-100] * len(prompt) + reply]}
        else:
            inputs = {"input_ids": [prompt], "labels": [reply]}
        loss = model(**{name: torch.tensor(ids) for name, ids in inputs.items()}).loss
        scores.append(-loss.item() * len(reply))
    assert learnt[0].tolist() == pytest.approx(
        torch.tensor(scores).log_softmax(0).tolist(), abs=1e-3
    )
    record = json.loads((tmp_path / "run/planner/tuning.json").read_bytes())
    assert record["env_steps"] == (320 if start == "no adapter" else 480)


@pytest.mark.parametrize("method", METHODS)
def test_the_kl_term_holds_the_model_near_its_start(method, frozen, tmp_path):
    free = tuned(method, steps=800, frozen_executor=frozen())
    train(free, tmp_path / "free")
    train(free.updated({"tuning": {"kl_weight": 20}}), tmp_path / "held")
    free_kl, held_kl = (
        read_metrics(tmp_path / name)[-1]["planner_kl"] for name in ("free", "held")
    )
    assert held_kl < free_kl / 5


@pytest.mark.parametrize("method", ALL_METHODS)
def test_a_warm_start_copies_the_rule(method, frozen, tmp_path):
    misled = {"env_id": "MisledErrands-v0", "env": dict.fromkeys(ONE_ERRAND), "steps": 2400}
    taught = tuned(method, **misled, tuning={"warm_start": 1.0}, frozen_executor=frozen())
    train(taught, tmp_path / "run")
    env = toys.errands(f"lora:{tmp_path / 'run' / 'planner'}")
    infos = [env.reset(seed=seed)[1] for seed in range(12)]
    assert {(info["list"][0], info["subgoal"]) for info in infos} == {
        (0, "well"),
        (1, "mill"),
        (2, "well"),
    }


def test_self_imitation_learns_from_the_models_best_decisions(frozen, tmp_path):
    imitating = tuned("self-imitation", steps=2400, frozen_executor=frozen())
    imitating = imitating.updated({"tuning": {"exploration": 0.5}})
    assert train(imitating, tmp_path / "run").success_rate == 1


def test_a_random_start_teaches_the_model_without_asking_it(frozen, tmp_path):
    lucky = tuned("self-imitation", steps=2400, frozen_executor=frozen())
    result = train(lucky.updated({"tuning": {"random_start": 1.0}}), tmp_path / "run")
    assert {row["planner"] for row in read_metrics(tmp_path / "run")} == {"random"}
    assert result.planner["calls"] == 3  # the test episodes' three prompts
    assert result.success_rate == 1


@pytest.mark.parametrize(
    ("assignments", "message"),
    [
        (["tuning.method=direct", "tuning.random_start=0.5"], "Only self-imitation"),
        (["tuning.method=self-imitation", "subgoals=positions"], "needs options"),
    ],
)
def test_what_self_imitation_cannot_do_is_refused(assignments, message):
    navigation = read_config("navigation").assigned(["tune_planner=true", *assignments])
    with pytest.raises(ValueError, match=message):
        planner_learner_for(navigation, make_env(navigation, worlds=1))


def test_the_default_reads_each_distinct_prompt_once(frozen, tmp_path):
    run = frozen(env=ONE_ERRAND)
    flags = [f"--planner=hf:{tiny_model()}", "--steps=1600", f"--out={tmp_path / 'out'}"]
    assert main(["tune", run, *flags]) == 0
    assert json.loads((tmp_path / "out/tuning.json").read_bytes())["method"] == "output-layer"
    # There are three prompts. The saved adapter answers each once more, in the test episodes.
    assert hierwrap.load(tmp_path / "out/run").result["planner"]["calls"] == 6


def test_the_direct_method_trains_all_layers_after_the_output_layer_was_tuned(frozen, tmp_path):
    first = tuned("output-layer", steps=800, frozen_executor=frozen())
    train(first, tmp_path / "first")
    start = f"lora:{tmp_path / 'first' / 'planner'}"
    second = first.updated({"planner": start, "steps": 80, "tuning": {"method": "direct"}})
    train(second, tmp_path / "second")
    assert read_metrics(tmp_path / "second")[0]["train_return"] > 0.8
    adapter = load_file(tmp_path / "second" / WEIGHTS)
    assert adapter["base_model.model.model.layers.0.mlp.up_proj.lora_B.weight"].any()


def test_a_16_bit_models_probabilities_add_up_in_float32():
    model = frozen_model.FrozenModel(LocalLLM(tiny_model(), dtype="bfloat16"), "float32")
    (reading,) = model.read([Question("Where to?", ("well", "mill"))])
    logits = reading.states @ model.backbone.model.get_output_embeddings().weight.float().T
    totals = (logits - reading.log_normalisers[:, None]).exp().sum(dim=1)
    assert totals.tolist() == pytest.approx([1] * len(totals), abs=1e-5)


@pytest.mark.parametrize(
    ("assignments", "method"),
    [
        ([], "output-layer"),
        (["subgoals=positions"], "direct"),
        (["planner=table"], "hashed-actor"),
        (["tuning.rank=8"], "hashed-actor"),
        (["tuning.advice=0.5"], "hashed-actor"),
        (["tuning.random_start=0.5", "tuning.rank=8"], "self-imitation"),
    ],
)
def test_the_default_method_suits_the_planner_and_the_settings(assignments, method):
    tuning = [f"planner=hf:{tiny_model()}", "tune_planner=true", *assignments]
    navigation = read_config("navigation").assigned(tuning)
    with closing(planner_learner_for(navigation, make_env(navigation, worlds=1))) as learner:
        assert learner.settings.method == method


def test_a_warm_start_in_free_text_is_refused():
    changes = ["tune_planner=true", "subgoals=positions", "tuning.warm_start=0.5"]
    navigation = read_config("navigation").assigned(changes)
    with pytest.raises(ValueError, match="among options"):
        planner_learner_for(navigation, make_env(navigation, worlds=1))


def test_a_model_that_caps_its_logits_is_sent_to_the_direct_method(tmp_path):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "head_dim": 4}
    gemma = transformers.Gemma2Config(vocab_size=103, final_logit_softcapping=0.01, **sizes)
    transformers.Gemma2ForCausalLM(gemma).save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=r"tuning\.method=direct"):
        check_plain_logits(load_backbone(str(tmp_path)))


@pytest.mark.parametrize("method", METHODS)
def test_a_prompt_with_too_many_options_is_refused(method, tmp_path, monkeypatch):
    monkeypatch.setattr(frozen_model, "MAX_OPTIONS", 2)
    with pytest.raises(ValueError, match="has 3 options"):
        train(tuned(method, steps=80), tmp_path)
