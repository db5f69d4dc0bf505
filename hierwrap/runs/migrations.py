"""Reads what earlier releases stored, so that the rest of the code knows today's formats alone.

*Format 1* is the older layout of a run's files, and format 2 is the present one. A *numeric* run's
executor is a network, and a *text* run's is a language model. In a text run, *rules* are the fields
of an evaluation protocol, and *terms* are the contents of ``protocol.json``, which holds the rules.

Nothing here imports torch, as a report reads old runs without it.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hierwrap.registry.environments import ENVIRONMENTS

Table = dict[str, Any]

# Configs

KEYS_SINCE_FORMAT_2 = ("deterministic", "episode_seeds")
"""The keys of a config that a resumed run keeps as they were stored, unless they are given."""
TUNING_KEYS_WITH_NEW_DEFAULTS = ("method", "learning_rate", "epochs")
"""The same for the table ``[tuning]`` of a run whose method is ``hashed-actor``."""

# A run stores every key, and a config that a person writes has few of these.
_KEYS_OF_EVERY_STORED_CONFIG = {"planner", "seed", "device", "threads", "pictures", "summary"}
_BUILT_IN_NETWORKS_OF_FORMAT_1 = {
    "qmix",
    "vdn",
    "independent-q",
    "independent-ppo",
    "mappo",
    "sb3-ppo",
    "dqn",
    "sac",
}


def config_from_format_1(table: Table) -> Table:
    """Return a config's table with what format 1 implied, if a run stored it.

    Such a run drew 64-bit seeds, and was evaluated on its executor's likeliest actions.
    """
    if not table.keys() >= _KEYS_OF_EVERY_STORED_CONFIG:
        return table
    # A user's Tianshou policy acted as it chose to, so the dev episodes decide for it.
    is_built_in = table.get("executor") in _BUILT_IN_NETWORKS_OF_FORMAT_1
    deterministic = True if is_built_in else "auto"
    table = {"deterministic": deterministic, "episode_seeds": "64-bit", **table}
    return _without_ignored_arguments(table)


def _without_ignored_arguments(table: Table) -> Table:
    """Leave out of ``[env]`` what a user's entry point drops, as such a key is now refused."""
    entry = ENVIRONMENTS.get(str(table.get("env_id")))
    arguments = table.get("env")
    if entry is None or not isinstance(arguments, dict) or not arguments:
        return table
    # The built-in entry points read all their arguments, and may need an extra to be imported.
    if str(entry.entry_point).startswith("hierwrap."):
        return table
    ignored = entry.ignored(arguments)
    return {**table, "env": {key: arguments[key] for key in arguments if key not in ignored}}


def falcon_config_table(job: Table | list[Any]) -> Table:
    """Return the config with which the checkpoint of a FALCON planner was trained.

    Args:
        job: The checkpoint's record of its arguments. The oldest checkpoints hold it as a list.
    """
    return job[0] if isinstance(job, list) else job["config"]


# Numeric runs

ENCODING_NOTE = {"encoding": 2}
"""Marks stored weights that read images by convolution, and whose actions may be rescaled."""
_PARAMETERS_OF_HASHED_ACTOR = 8


def has_raw_encoding(notes: Mapping[str, Any]) -> bool:
    """Return whether stored weights read images as flat vectors, and give unscaled actions."""
    return "encoding" not in notes


def upgrade_metrics_row(row: Table, line_number: int) -> Table:
    """Return a row of ``metrics.jsonl`` with its stage and step, which a numeric run's lacked."""
    return {"stage": "train", "step": line_number, **row}


def upgrade_tuning_checkpoint(state: Table, prefix: str) -> Table:
    """Return a checkpoint with the hashed actor's entries under the planner learner's prefix.

    The hashed actor is the small network that stands in for a language model during tuning. Format
    1 held its entries without a prefix, and had one optimiser for the actor and its critic.
    """
    upgraded = {}
    for name, value in state.items():
        if name.startswith("actor/"):
            upgraded[f"{prefix}/{_upgraded_tensor_name(name.removeprefix('actor/'))}"] = value
        elif name in ("prompts", "advice"):
            upgraded[f"{prefix}/{name}"] = value
        else:
            upgraded[name] = value
    return upgraded


def _upgraded_tensor_name(name: str) -> str:
    """Return the present name of a tensor of the hashed actor or of its critic.

    >>> [_upgraded_tensor_name(name) for name in ["actor.bias.weight", "moments/9.step"]]
    ['actor/bias.weight', 'values/moments/1.step']
    """
    if name.startswith("actor."):
        return f"actor/{name.removeprefix('actor.')}"
    if not name.startswith("moments/"):
        return f"values/{name}"
    parameter, moment = name.removeprefix("moments/").split(".")
    if int(parameter) < _PARAMETERS_OF_HASHED_ACTOR:
        return f"actor/{name}"
    return f"values/moments/{int(parameter) - _PARAMETERS_OF_HASHED_ACTOR}.{moment}"


# Text runs

# Every stored protocol begins with these keys. The values are for a protocol that lacks the field.
_RULES_ALWAYS_STORED: Table = {
    "name": "",
    "topics": {},
    "max_steps": 0,
    "max_moves": None,
    "variations": 0,
    "simplifications": "",
}
_RULES_STORED_ONLY_IF_SET = ("mean_of_episodes", "at_random")


def as_stored_rules(fields: Table) -> Table:
    """Return a protocol's fields as ``protocol.json`` has held them in every release."""
    table = {**_RULES_ALWAYS_STORED, **fields}
    for key in _RULES_STORED_ONLY_IF_SET:
        if not table[key]:
            del table[key]
    return table


def began_without_move_cap(rules: Table, stored_terms: Table) -> bool:
    """Return whether an evaluation began under these rules before they had a cap on moves."""
    has_cap = rules["max_moves"] is not None
    return has_cap and stored_terms.get("protocol") == {**rules, "max_moves": None}


def guards_nested_arguments(stored_terms: Table) -> bool:
    """Return whether an evaluation is new, or stored those of its arguments that are lists."""
    return not stored_terms or "nested_arguments" in stored_terms


def began_in_float32(stored_terms: Table) -> bool:
    """Return whether an evaluation began in float32, as format 1 played whatever the dtype."""
    executor = stored_terms.get("executor")
    return executor is not None and "+bfloat16" not in executor


def is_format_1_adapter(folder: Path) -> bool:
    """Return whether format 1 began to train an adapter, as it wrote no ``view.json``.

    To resume, such a stage needs the same draw of samples again. That draw counted equal samples
    once, and probed the planner's losses in float32.
    """
    return (folder / "checkpoint.safetensors").exists() and not (folder / "view.json").exists()


def recount_planner(record: Mapping[str, Any], has_planner: bool) -> dict[str, int]:
    """Return one episode's planner counts, where format 1 stored the counts of its whole batch.

    The decisions, fallbacks and rejections are counted again from the record. An *exchange* in it
    is one prompt with its reply. The counts of calls and tokens stay as they were stored.
    """
    sources = record.get("subgoal_sources", {})
    exchanges = record.get("exchanges", [])
    fallbacks = sources.get("fallback", 0)
    rejected = sum(bool(exchange["rejection"]) for exchange in exchanges)
    if exchanges:
        # A decision ends either in an accepted reply or in a fallback.
        decisions = len(exchanges) - rejected + fallbacks
    elif has_planner:
        decisions = sum(sources.values())
    else:
        decisions = 0
    counts = {"decisions": decisions, "fallbacks": fallbacks, "rejected": rejected}
    return {**record.get("planner", {}), **counts}
