"""What a subgoal does on a field, where it is an order to move or to attack.

These are the hierarchy's ``locate`` function, Channel, Reward and Schedule.

A *field* is a batch of worlds with units on a map. A *landmark* is a named place: the goal, a
waypoint or an enemy. A subgoal such as "north" leads at most one *stride* away. The
*command* is the part of the MOSMAC benchmark's observation that points at the team's target.

At a *fork*, two waypoints may come next, and the first order to go to either settles the team's
route. A landmark is *offered* while it can be a subgoal, as an enemy is while it is in sight.
"""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import Array, like, namespace
from hierwrap.core.scene import Scene, Situations
from hierwrap.core.schedule import Schedule
from hierwrap.core.subgoals import Ending, Subgoals
from hierwrap.envs.spatial.survey import as_spatial, length_of
from hierwrap.envs.spatial.targets import TargetReward, locate
from hierwrap.envs.starcraft.features import command
from hierwrap.envs.starcraft.field import NO_ENEMY, Field
from hierwrap.envs.starcraft.scene import ATTACK, OTHER_WAYPOINT, WAYPOINT, FieldScene


def give_orders(field: Field, situations: Situations) -> np.ndarray:
    """Return ``[n, 2]``: the target of each new subgoal.

    It also passes the subgoals on to the field: to its memory of where each unit stood and was
    sent, as the enemy that each unit should attack, and as the team's choice at a fork.
    """
    scene = situations.scene
    assert isinstance(scene, FieldScene)
    worlds, agents = situations.places
    targets = locate(situations)
    if field.memory is not None:
        field.memory.record(worlds, agents, scene.positions[worlds, agents], targets)

    # A landmark is recognised by its place, because a planner may give that instead of its name.
    is_sent_to = {}  # for each landmark's name, an [n] mask
    for column, (name, places) in enumerate(scene.landmarks.items()):
        is_same_place = (places[worlds, agents] == targets).all(axis=1)
        is_sent_to[name] = is_same_place & scene.offered[worlds, column]

    attack_targets = np.full(len(worlds), NO_ENEMY)
    for enemy in range(field.n_enemies):
        attack_targets[is_sent_to[ATTACK.format(enemy)]] = enemy
    field.attack_targets[worlds, agents] = attack_targets

    if field.settings.waypoints:
        takes_other = is_sent_to[OTHER_WAYPOINT]
        for row in np.flatnonzero(is_sent_to[WAYPOINT] | takes_other).tolist():
            field.choose_branch(worlds[row], other=takes_other[row])
    return targets


class OrderChannel:
    """Shows an order in ``obs["subgoal"]``, in MOSMAC's command, or in both.

    ``obs["subgoal"]`` holds the offset to the target in strides, at most 1 long, and then the enemy
    to attack, one-hot.

    Args:
        overwrite: Whether the target replaces the command in MOSMAC's observation, so that an
            executor cannot tell a subgoal from a waypoint.
        show: Whether ``obs["subgoal"]`` is filled. An executor that was trained without subgoals
            has only seen zeros there.
    """

    def __init__(self, field: Field, overwrite: bool, show: bool) -> None:
        self.space = gym.spaces.Box(-1, 1, (2 + field.n_enemies,), np.float32)
        self._field = field
        self._show = show
        self._command_features = field.command_features if overwrite else None

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, Array]:
        scene = as_spatial(scene)
        field = self._field
        encoded = np.zeros((*scene.present.shape, *self.space.shape), np.float32)
        if subgoals.targets is None:
            return {"subgoal": encoded}

        has_subgoal = subgoals.active[..., None]
        # [worlds, agents, enemies]: the enemy that each unit should attack, one-hot.
        attacks = (field.attack_targets[..., None] == np.arange(field.n_enemies)) & has_subgoal
        offsets = subgoals.targets - scene.positions
        # An enemy moves, and is followed for as long as the team can see it.
        worlds, agents, enemies = (attacks & field.enemy_in_sight[:, None]).nonzero()
        offsets[worlds, agents] = field.enemies[worlds, enemies] - scene.positions[worlds, agents]

        if self._show:
            scales = np.maximum(length_of(offsets), scene.stride)[..., None]
            encoded[..., :2] = offsets / scales * has_subgoal
            encoded[..., 2:] = attacks
        if self._command_features is None:
            return {"subgoal": encoded}

        obs = scene.obs["observation"].clone()
        old_command = obs[..., self._command_features]
        new_command = like(command(offsets), obs)
        obs[..., self._command_features] = namespace(obs).where(
            like(has_subgoal, obs), new_command, old_command
        )
        return {"subgoal": encoded, "observation": obs}


class OrderReward(TargetReward):
    """Rewards a move as ``TargetReward`` does, and an attack for the health that the enemy loses.

    A move earns the decrease in distance to its target, and a bonus on arrival. An enemy's full
    health is worth one stride, and its death earns the same bonus. Health that it regains is not
    rewarded a second time.
    """

    def __init__(self, field: Field) -> None:
        super().__init__(field.stride)
        self._field = field
        self._lowest_health = field.enemy_health.copy()

    def begin(self, scene: Scene, worlds: np.ndarray) -> None:
        super().begin(scene, worlds)
        self._lowest_health[worlds] = self._field.enemy_health[worlds]

    def assign(self, situations: Situations) -> np.ndarray:
        """Return an ``[n]`` mask of the new subgoals that hold already. An attack never does."""
        is_move = self._field.attack_targets[situations.worlds, situations.agents] == NO_ENEMY
        return super().assign(situations) & is_move

    def score(self, scene: Scene, subgoals: Subgoals) -> tuple[np.ndarray, np.ndarray]:
        rewards, reached = super().score(scene, subgoals)
        field = self._field
        is_attacking = (field.attack_targets != NO_ENEMY) & subgoals.active & scene.present
        worlds, agents = is_attacking.nonzero()
        enemies = field.attack_targets[worlds, agents]

        health = field.enemy_health[worlds, enemies]
        damage = np.maximum(self._lowest_health[worlds, enemies] - health, 0)
        is_dead = health == 0
        was_killed = is_dead & (damage > 0)
        rewards[worlds, agents] = field.stride * damage + self.bonus * was_killed
        reached[worlds, agents] = is_dead

        self._lowest_health = np.minimum(self._lowest_health, field.enemy_health)
        return rewards, reached


@dataclass(frozen=True, kw_only=True)
class OrderSchedule(Schedule):
    """Also plans again when the team passes a waypoint, and when enemies come into sight."""

    field: Field

    def endings(
        self, scene: Scene, ages: np.ndarray, reached: np.ndarray, declared: np.ndarray
    ) -> np.ndarray:
        endings = super().endings(scene, ages, reached, declared)
        goes_on = endings == Ending.NOT_YET
        endings[self.field.must_replan[:, None] & goes_on] = Ending.EXPIRED
        return endings
