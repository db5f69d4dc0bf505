"""``hierwrap play``: a person at the terminal is the executor of a text environment.

A *variation* is one numbered instance of the environment's task.
"""

import argparse
import re
from collections.abc import Iterator
from typing import Any

import gymnasium as gym

from hierwrap.cli.imports import add_import_flag
from hierwrap.core.errors import InputError, check_count
from hierwrap.envs.text.scores import VERDICT, Verdict
from hierwrap.envs.text.transcript import Transcript
from hierwrap.registry.environments import find, gym_env
from hierwrap.runs.tables import read_assignment

# A control character other than a tab or a newline, such as the escape that begins a colour code,
# or a lone surrogate, which UTF-8 cannot encode.
_CONTROL_CODE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_HELP = "Type an action; end it with [done] to finish the subgoal. 'quit' leaves."


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("env_id", metavar="ID", help="an environment with text actions, such as HierTextCraft-v0")
    add("--planner", metavar="SPEC", help="who chooses subgoals; see 'hierwrap list'")
    add("--seed", type=int, default=0, metavar="N", help="draws the variation")
    add("--variation", type=int, metavar="N", help="a variation of the task, instead")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="such as task=boil")
    add_import_flag(parser)


def run(args: argparse.Namespace) -> None:
    check_count("seed", args.seed, least=0)
    refusal = InputError(f"{args.env_id} does not take text here. Try HierScienceWorld-v0.")
    if find(args.env_id).team:
        raise refusal
    options = None if args.variation is None else {"variation": args.variation}
    with gym_env(args.env_id, **_env_arguments(args)) as env:
        if not isinstance(env.action_space, gym.spaces.Text):
            raise refusal
        obs, info = env.reset(seed=args.seed, options=options)
        _play(env, obs, info)


def _env_arguments(args: argparse.Namespace) -> dict[str, Any]:
    arguments = {"planner": args.planner} if args.planner else {}
    arguments.update(read_assignment(text) for text in args.set)
    return arguments


def _play(env: gym.Env, obs: dict[str, Any], info: dict[str, Any]) -> None:
    """Step the environment with each typed action, until the episode or the input ends."""
    _print(f"{obs.get('task', '')}\n{_HELP}\n")
    _show(obs, info)
    for action in _typed_actions():
        try:
            obs, _, terminated, truncated, info = env.step(action)
        except InputError as error:
            _print(str(error))
            continue
        _show(obs, info, over=terminated or truncated)
        if terminated or truncated:
            print(_ending(info, terminated))
            return


def _ending(info: dict[str, Any], terminated: bool) -> str:
    """Return the sentence that tells the person how the episode ended."""
    verdict = info.get(VERDICT)
    if isinstance(verdict, Verdict):
        success = verdict.success
    else:
        success = info.get("is_success", info.get("success"))
    if success:
        return "Solved."
    if not terminated:
        return "Out of steps."
    if success is None:
        return "The episode is over. The environment does not say whether it was solved."
    return "Failed."


def _show(obs: dict[str, Any], info: dict[str, Any], over: bool = False) -> None:
    """Print the observation and a status line. ``over`` says that the episode has ended."""
    status = []
    if info["subgoal_reached"]:
        status.append("subgoal reached")
    verdict = info.get(VERDICT)
    # ``doubt`` is a text with the evidence that the score is not on the assumed scale.
    if isinstance(verdict, Verdict) and verdict.doubt != "":
        status.append(f"return {verdict.total_return:g}")
    elif "score" in info:
        status.append(f"score {info['score']}")
    if info["subgoal"] and not over:
        status.append(f"subgoal from {info['subgoal_source']}: {info['subgoal']}")
    _print(f"{obs['observation']}\n[{'; '.join(status)}]")
    transcript = info.get("transcript")
    if isinstance(transcript, Transcript) and transcript.valid_actions and not over:
        _print(f"[valid actions: {'; '.join(transcript.valid_actions)}]")


def _print(text: str) -> None:
    """Show a terminal's control codes as text, as a model or a game may have written them."""
    # ``ascii`` writes a character as a quoted escape, and the slice drops the quotes.
    print(_CONTROL_CODE.sub(lambda code: ascii(code[0])[1:-1], text))


def _typed_actions() -> Iterator[str]:
    """Yield each typed line, until the input ends or the person quits."""
    while True:
        try:
            line = input("> ").strip("\ufeff \t\r")  # piped input may have a byte order mark
        except EOFError:
            return
        if line.lower() in ("quit", "exit"):
            return
        yield line
