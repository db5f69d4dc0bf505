"""Trains a planner with TRL's GRPOTrainer, over the frozen executor of a run.

    hierwrap train Shop-v0 --import examples/shop_tasks.py --steps 10000 --out runs/shop
    python examples/trl_planner.py runs/shop --output_dir runs/shop-planner

Every field of TRL's GRPOConfig is a flag too, such as --use_vllm. The defaults suit the shop on a
CPU. The same script runs under `accelerate launch`.
"""

import dataclasses
import runpy
import tempfile
from pathlib import Path

import torch
from peft import LoraConfig
from transformers import HfArgumentParser
from trl import GRPOConfig, GRPOTrainer, SFTConfig, SFTTrainer

import hierwrap

DEFAULTS = {
    "output_dir": "runs/trl-planner",
    "max_steps": 60,
    "learning_rate": 1.5e-4,  # at 7e-4, the model settles on one option whatever the prompt
    "num_generations": 3,
    "per_device_train_batch_size": 9,
    "max_completion_length": 8,
    "gradient_checkpointing": False,
    "use_cpu": not torch.cuda.is_available(),
    "bf16": False,
    "logging_steps": 5,
    "report_to": "none",
}


def teach_format(model, adapter, dataset, steps, settings):
    """Return the model after fine-tuning on the base planner's replies.

    A small model would otherwise seldom reply with an option, so GRPO would have nothing to rank.
    """
    shared = ["output_dir", "seed", "use_cpu", "bf16", "gradient_checkpointing"]
    sft_settings = SFTConfig(
        max_steps=steps,
        learning_rate=1.5e-3,
        save_strategy="no",
        report_to="none",
        **{name: getattr(settings, name) for name in shared},
    )
    trainer = SFTTrainer(model, sft_settings, train_dataset=dataset, peft_config=adapter)
    trainer.train()
    return trainer.model


def main(args, settings):
    with hierwrap.to_trl(args.run, planner=args.base_planner) as problems:
        dataset = problems.dataset(args.episodes)
        model = args.model
        adapter = LoraConfig(r=8, lora_alpha=16, task_type="CAUSAL_LM")
        if args.format_steps:
            model = teach_format(model, adapter, dataset, args.format_steps, settings)
            adapter = None  # the model has it now
        trainer = GRPOTrainer(model, problems.reward, settings, dataset, peft_config=adapter)
        trainer.train(resume_from_checkpoint=settings.resume_from_checkpoint)
    trainer.save_model()

    if trainer.is_world_process_zero():
        print(f"{trainer.state.global_step} steps of GRPO, on {settings.world_size} processes")
        for planner in [f"hf:{args.model}", f"lora:{settings.output_dir}"]:
            # Among so few prompts, a model's likeliest options could all be right by luck.
            sampling = f"{planner}?temperature=1"
            result = hierwrap.evaluate(args.run, planner=sampling, episodes=args.episodes)
            print(f"{planner}: success {result['success_rate']}, return {result['mean_return']}")


if __name__ == "__main__":
    parser = HfArgumentParser(GRPOConfig, description=__doc__)
    parser.add_argument("run", nargs="?", help="a run folder, a preset or a hub id")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--base-planner", default="random", help="makes the other decisions")
    parser.add_argument("--episodes", type=int, default=300, help="to learn from, and to test")
    parser.add_argument("--format-steps", type=int, default=15, help="of SFT, before GRPO")
    parser.add_argument("--tasks", default=Path(__file__).with_name("shop_tasks.py"))
    parser.add_argument("--quick", action="store_true", help="only check that the script runs")
    parser.set_defaults(**DEFAULTS)
    settings, args = parser.parse_args_into_dataclasses()
    runpy.run_path(args.tasks)  # registers the run's id
    if args.quick:
        with tempfile.TemporaryDirectory() as scratch:
            args.run = hierwrap.train("Shop-v0", scratch, steps=32, episodes=1, pictures=False)
            args.episodes = 2
            args.format_steps = 1
            batch = {"num_generations": 2, "per_device_train_batch_size": 2}
            sizes = {"generation_batch_size": None, "steps_per_generation": None}
            main(args, dataclasses.replace(settings, max_steps=1, **batch, **sizes))
    elif args.run is None:
        parser.error("Name a run.")
    else:
        main(args, settings)
