"""Finds the subcommand, and turns the errors that a user can fix into one line each."""

import argparse
import importlib
import signal
import sys
from collections.abc import Sequence

from hierwrap.core.errors import HierwrapError, check_choice, require
from hierwrap.runs.user_modules import import_module

# Each command's module in hierwrap.cli, and its help. A module has add_arguments(parser) and
# run(args), which may return an exit status. Only the chosen one is imported.
_COMMANDS = {
    "doctor": ("doctor", "show what is installed, and the command that fills each gap"),
    "list": ("listing", "show the environments, presets, planners and executors"),
    "check": ("check", "play a few episodes, show each decision, and look for mistakes"),
    "train": ("train", "train an executor under a planner, and evaluate it"),
    "eval": ("evaluate", "evaluate a run folder, or a preset's shipped weights"),
    "data": ("data", "build or import a text environment's datasets for a planner and an executor"),
    "compare": ("compare", "evaluate a run under its planner, and under random, first and none"),
    "play": ("play", "be the executor of a text environment, with its subgoal shown"),
    "report": ("report", "compare runs in one HTML page, with tables in three formats"),
    "export": ("export", "copy a run with a model card, or push it to the Hugging Face Hub"),
    "falcon": ("falcon", "train a FALCON controller, as a baseline planner"),
    "tune": ("tune", "fine-tune a language-model planner on its executor's outcomes"),
    "teach": ("teach", "teach a language model an environment's rule, as a LoRA adapter"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for bad input, and 130 if it was stopped."""
    argv = list(sys.argv[1:] if argv is None else argv)
    # SIGTERM raises KeyboardInterrupt too, so a job that is terminated stops as on Ctrl-C.
    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _run(argv)
    except (HierwrapError, OSError) as error:
        print(f"hierwrap: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("hierwrap: Stopped. What was saved is kept, and can be resumed.", file=sys.stderr)
        return 130
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _run(argv: list[str]) -> int:
    """Parse the command line, import the user's modules, and run the chosen command."""
    parser = argparse.ArgumentParser(
        "hierwrap", description="Train and evaluate hierarchical agents."
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, (_, summary) in _COMMANDS.items():
        commands.add_parser(name, help=summary, description=summary)
    if not argv or argv[0].startswith("-"):
        parser.parse_args(argv or ["--help"])  # prints the help or an error, and exits

    command, *arguments = argv
    check_choice("command", command, _COMMANDS)
    if command not in ("list", "doctor"):
        # "cli" is the pip extra that an error would name, and the rest are the modules to find.
        require("cli", "tqdm", "tomli_w", "filelock", "tensorboard")
    module_name, _ = _COMMANDS[command]
    module = importlib.import_module(f"hierwrap.cli.{module_name}")
    command_parser = commands.choices[command]
    command_parser.set_defaults(modules=[])  # for the commands that have no --import
    module.add_arguments(command_parser)
    args, unknown_flags = command_parser.parse_known_args(arguments)
    for flag in unknown_flags:  # unlike argparse's error, this one suggests the nearest flag
        check_choice("argument", flag, command_parser._option_string_actions)
    for user_module in args.modules:
        import_module(user_module)
    return module.run(args) or 0
