"""From subgoals to orders: what they point at, how they are shown, paid for and ended."""

from dataclasses import dataclass

import gymnasium as gym
import numpy as np

from hierwrap.core.arrays import Array, like, namespace
from hierwrap.core.scene import Scene, Situations
from hierwrap.core.schedule import Schedule
from hierwrap.core.subgoals import Ending, Subgoals
from hierwrap.envs.spatial.survey import as_spatial
from hierwrap.envs.spatial.targets import TargetReward, locate
from hierwrap.envs.starcraft.features import command
from hierwrap.envs.starcraft.field import Field
from hierwrap.envs.starcraft.scene import ATTACK, OTHER_WAYPOINT, WAYPOINT, FieldScene


def give_orders(field: Field, situations: Situations) -> np.ndarray:
    """Return the points that new subgoals stand for, and tell the field what they mean for it."""
    scene, (worlds, agents), targets = situations.scene, situations.places, locate(situations)
    assert isinstance(scene, FieldScene)
    if field.memory is not None:
        field.memory.note(worlds, agents, scene.positions[worlds, agents], targets)
    # A landmark is known by its place, because a planner may give that in place of its name.
    named = {
        name: (places[worlds, agents] == targets).all(axis=1) & offered[worlds]
        for (name, places), offered in zip(scene.landmarks.items(), scene.offered.T, strict=True)
    }
    attack_targets = np.full(len(worlds), -1)
    for enemy in range(field.enemy_count):
        attack_targets[named[ATTACK.format(enemy)]] = enemy
    field.attack_targets[worlds, agents] = attack_targets
    if field.settings.waypoints:
        for index in np.flatnonzero(named[WAYPOINT] | named[OTHER_WAYPOINT]).tolist():
            field.choose_branch(worlds[index], other=named[OTHER_WAYPOINT][index])
    return targets


class OrderChannel:
    """Shows the way to the target, at most one stride long, and then which enemy to attack.

    Args:
        overwrite: Whether the target also replaces the command in MOSMAC's own observation, so
            that an executor cannot tell a subgoal from a waypoint.
        show: Whether ``obs["subgoal"]`` is filled. An executor trained flat has only seen zeros.
    """

    def __init__(self, field: Field, overwrite: bool, show: bool) -> None:
        self.space = gym.spaces.Box(-1, 1, (2 + field.enemy_count,), np.float32)
        self._field, self._show = field, show
        self._features = field.command_features if overwrite else None

    def encode(self, scene: Scene, subgoals: Subgoals) -> dict[str, Array]:
        scene, active = as_spatial(scene), subgoals.active[..., None]
        field, shown = self._field, np.zeros((*scene.present.shape, *self.space.shape), np.float32)
        if subgoals.targets is None:
            return {"subgoal": shown}
        attacked = (field.attack_targets[..., None] == np.arange(field.enemy_count)) & active
        # An enemy moves, and is followed for as long as the team can see it.
        worlds, agents, enemies = (attacked & field.enemy_in_sight[:, None]).nonzero()
        offsets = subgoals.targets - scene.positions
        offsets[worlds, agents] = field.enemies[worlds, enemies] - scene.positions[worlds, agents]
        if self._show:
            lengths = np.maximum(np.hypot(offsets[..., :1], offsets[..., 1:]), scene.stride)
            shown[..., :2], shown[..., 2:] = offsets / lengths * active, attacked
        if self._features is None:
            return {"subgoal": shown}
        flat = scene.obs["observation"]
        xp, obs = namespace(flat), flat.clone()
        commands, own = like(command(offsets), flat), flat[..., self._features]
        obs[..., self._features] = xp.where(like(active, flat), commands, own)
        return {"subgoal": shown, "observation": obs}


class OrderReward(TargetReward):
    """Pays a move for the distance gained, and an attack for the health that the enemy loses.

    A whole enemy is worth one stride. Health that it regains is not paid for a second time.
    """

    def __init__(self, field: Field) -> None:
        super().__init__(field.stride)
        self._field, self._lowest = field, field.enemy_health.copy()

    def begin(self, scene: Scene, worlds: np.ndarray) -> None:
        super().begin(scene, worlds)
        self._lowest[worlds] = self._field.enemy_health[worlds]

    def assign(self, situations: Situations) -> np.ndarray:
        moves = self._field.attack_targets[situations.worlds, situations.agents] < 0
        return super().assign(situations) & moves

    def score(self, scene: Scene, subgoals: Subgoals) -> tuple[np.ndarray, np.ndarray]:
        pay, reached = super().score(scene, subgoals)
        attack_targets, health = self._field.attack_targets, self._field.enemy_health
        attackers = ((attack_targets >= 0) & subgoals.active & scene.present).nonzero()
        hit = attackers[0], attack_targets[attackers]
        damage, dead = np.maximum(self._lowest - health, 0)[hit], health[hit] == 0
        pay[attackers] = self._field.stride * damage + self.bonus * (dead & (damage > 0))
        reached[attackers] = dead
        self._lowest = np.minimum(self._lowest, health)
        return pay, reached


@dataclass(frozen=True, kw_only=True)
class OrderSchedule(Schedule):
    """Also plans again when the team passes a waypoint, and when an enemy comes into sight."""

    field: Field

    def endings(
        self, scene: Scene, ages: np.ndarray, reached: np.ndarray, declared: np.ndarray
    ) -> np.ndarray:
        endings = super().endings(scene, ages, reached, declared)
        endings[self.field.must_replan[:, None] & (endings == 0)] = Ending.EXPIRED
        return endings
