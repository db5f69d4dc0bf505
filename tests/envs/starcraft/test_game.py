"""The game's adapter, over the embedded simulator dressed in upstream's interface."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from pettingzoo.test import parallel_api_test, parallel_seed_test

from hierwrap.envs.starcraft import Terrain
from hierwrap.envs.starcraft.courses import MOSMAC
from hierwrap.envs.starcraft.field import FieldSettings
from hierwrap.envs.starcraft.game import MosmacWorlds, SmacWorlds
from hierwrap.envs.starcraft.game_tasks import mosmac_objectives
from hierwrap.envs.starcraft.motion import FIRST_ATTACK, STOP
from hierwrap.envs.starcraft.simulator import TerrainWorlds
from hierwrap.envs.starcraft.tasks import wrap_field
from hierwrap.runs.rollout import play
from hierwrap.wrappers.team_views import JointTeam, ParallelTeam
from tests.fakes import Script

pytestmark = pytest.mark.filterwarnings("ignore:.*(Box observation|rendered image|spec)")


class SimulatedGame:
    """Two units on the simulator. One enemy stands still, and loses a quarter to each attack."""

    n_agents = 2
    n_enemies = 1
    map_x = 128
    map_y = 128
    obs_direction_command = obs_distance_target = True

    def __init__(self, seed, enemy=(40, 50), limit=30):
        cliffs = np.zeros((128, 128), bool)
        cliffs[120:, :8] = True
        terrain = Terrain(cliffs, np.ones(cliffs.shape), MOSMAC.points[0], MOSMAC.points[-1])
        self.worlds = TerrainWorlds([terrain], 1, 2, 2, "cpu", FieldSettings(memory=False))
        self.pathing_grid = ~cliffs.T
        self.seed = seed
        self.enemy = enemy
        self.limit = limit
        self.launches = 0
        self.closed = False
        self.crash = False

    def reset(self, path_sequences=None, final_target_index=None):
        self.worlds.reset(np.ones(1, bool), None if self.launches else self.seed)
        self.launches = 1
        self.steps = 0
        self.health = [1, 1]
        self.enemy_health = 1
        self.current_path = path_sequences

    @property
    def agents(self):
        return dict(enumerate(map(_unit, self.worlds.positions[0], self.health)))

    @property
    def enemies(self):
        return {0: _unit(self.enemy, self.enemy_health)}

    def step(self, actions):
        assert all(mask[a] for mask, a in zip(self.get_avail_actions(), actions, strict=True))
        if self.crash:
            return 0, True, {}
        self.worlds.step(np.array([[STOP if a == FIRST_ATTACK else a for a in actions]]))
        self.enemy_health = max(0, self.enemy_health - actions.count(FIRST_ATTACK) / 4)
        self.steps += 1
        won = self._pass_waypoint() if self.current_path else self.enemy_health == 0
        over = won or not any(self.health)
        late = {"episode_limit": True} if self.steps >= self.limit and not over else {}
        return 1.0, over or bool(late), {"battle_won": won, **late}

    def _pass_waypoint(self):
        if (np.linalg.norm(self.worlds.positions[0] - self.target_SP_loc, axis=1) >= 5).any():
            return False
        print("Upstream prints here.")
        onward = self.current_path[self.current_path.index(self.target_SP_id) + 1 :]
        if onward:
            self.target_SP_id = onward[0]
        return not onward

    def get_avail_actions(self):
        near = np.linalg.norm(self.worlds.positions[0] - self.enemy, axis=1) <= 6
        masks = np.c_[self.worlds.masks[0], near & (self.enemy_health > 0)]
        return np.where(np.c_[self.health] > 0, masks, np.eye(7)[0]).tolist()

    def get_obs(self):
        return list(self.worlds.flat_observations()[0] * np.c_[self.health])

    def get_state(self):
        return self.worlds.state()[0].numpy()

    def get_obs_size(self):
        return self.worlds.observation_space["observation"].shape[0]

    def get_state_size(self):
        return self.worlds.state_space.shape[0]

    def get_obs_move_feats_size(self):
        return 17

    def unit_sight_range(self, agent):
        return 9

    def close(self):
        self.closed = True


def _unit(place, health):
    pos = SimpleNamespace(x=place[0], y=place[1])
    return SimpleNamespace(pos=pos, health=health, health_max=1, shield=0, shield_max=0)


def battle(planner="rule", worlds=1, **game):
    field = SmacWorlds(lambda seed: SimulatedGame(seed, **game), worlds, 6, "cpu", FieldSettings())
    return wrap_field(field, planner, replan_every=5)


def test_the_adapter_passes_both_libraries_checks():
    check_env(JointTeam(battle("random")), skip_render_check=True)
    parallel_api_test(ParallelTeam(battle()), num_cycles=40)
    parallel_seed_test(lambda: ParallelTeam(battle("random")), num_cycles=40)


def test_the_planner_reads_the_games_pathing_grid_the_right_way_round():
    env = battle()
    env.reset(seed=0)
    points = np.array([[[4, 124], [124, 4]]])
    assert env.env.grids.is_open(np.zeros(1, int), points).tolist() == [[False, True]]


def test_an_enemy_is_attacked_once_seen_and_its_health_is_rewarded():
    env = battle()
    obs, info = env.reset(seed=0)
    earned = 0
    terminated = False
    while not terminated:
        attacking = info["subgoal"][0, 0] == "attack enemy 0"
        assert attacking == env.env.enemy_in_sight.item()
        assert attacking == obs["subgoal"][0, 0, 2]
        actions = env.env.steer(obs["subgoal"])
        obs, _, terminated, truncated, info = env.step(actions, autoreset=False)
        earned += attacking * info["subgoal_reward"][0, 0].item()
        assert not truncated
    assert info["is_success"]
    assert info["battle_won"]
    assert info["dead_enemies"] == 1
    assert info["subgoal_reached"].all()
    assert earned == pytest.approx(6 * 1.05)


def test_health_that_comes_back_is_not_rewarded_again():
    env = battle(enemy=MOSMAC.points[0])
    env.reset(seed=0)
    earned = []
    for _ in range(3):
        earned.append(env.step(torch.tensor([[FIRST_ATTACK, STOP]]))[4]["subgoal_reward"][0, 0])
        env.env.games[0].enemy_health = 1
    assert earned == [1.5, 0, 0]


@pytest.mark.parametrize("prompt", ["compact", "detailed"])
def test_no_prompt_shows_an_enemy_out_of_sight(prompt):
    def first_prompt(enemy):
        llm = Script("east")
        field = SmacWorlds(lambda seed: SimulatedGame(seed, enemy), 1, 6, "cpu", FieldSettings())
        wrap_field(field, llm, prompt=prompt).reset(seed=0)
        return llm.prompts[0]

    assert first_prompt((90, 90)) == first_prompt((30, 100))
    assert "attack enemy 0" in first_prompt(MOSMAC.points[0])


def test_a_dead_unit_leaves_and_a_dead_team_is_defeated():
    team = ParallelTeam(battle())
    team.reset(seed=0)
    game = team.batch.env.games[0]
    game.health[0] = 0
    team.batch.env._read_game(0)
    obs, _, terminated, _, infos = team.step({"agent_0": STOP, "agent_1": STOP})
    assert terminated == {"agent_0": True, "agent_1": False}
    assert team.agents == ["agent_1"]
    assert obs["agent_0"]["action_mask"].tolist() == [1, 0, 0, 0, 0, 0, 0]
    assert infos["agent_0"]["subgoal"] == ""
    assert infos["agent_1"]["subgoal"] != ""
    game.health[1] = 0
    team.batch.env._read_game(0)
    _, _, terminated, truncated, infos = team.step({"agent_1": STOP})
    assert terminated["agent_1"]
    assert not truncated["agent_1"]
    assert not infos["agent_1"]["battle_won"]


def test_a_time_out_is_truncated_and_restarts_the_same_process():
    env = battle(limit=3)
    env.reset(seed=0)
    game = env.env.games[0]
    ends = [tuple(map(bool, env.step(torch.full((1, 2), STOP))[2:4])) for _ in range(3)]
    assert ends == [(False, False), (False, False), (False, True)]
    assert env.env.games == [game]
    assert not game.closed
    env.close()
    env.close()
    assert game.closed


def test_a_crash_is_no_defeat_and_only_that_game_is_replaced():
    env = battle(worlds=2)
    env.reset(seed=0)
    first, second = env.env.games
    first.crash = True
    _, _, terminated, truncated, info = env.step(torch.full((2, 2), STOP))
    assert truncated.tolist() == [True, False]
    assert info["game_crashed"].tolist() == [True, False]
    assert not terminated.any()
    assert first.closed
    assert env.env.games[0] is not first
    assert env.env.games[1] is second


def test_the_planners_route_reaches_the_game_and_nothing_is_printed(capsys):
    options = FieldSettings(waypoints=True)
    passed = set()
    field = MosmacWorlds(lambda seed: SimulatedGame(seed, (0, 0), 300), 4, 16, "cpu", options)

    def act(obs):
        passed.update(game.target_SP_id for game in field.games)
        return field.steer(obs["subgoal"])

    assert all(episode.success for episode in play(wrap_field(field, "rule"), act, 0, 4))
    assert passed == {1, 2, 7, 8, 12, 13}
    assert capsys.readouterr().out == ""


def test_a_reward_that_may_be_negative_has_the_safety_objective():
    assert mosmac_objectives({}) == "[reward_combat,reward_navigate]"
    negative = {"reward_only_positive": False}
    assert mosmac_objectives(negative) == "[reward_combat,reward_safety,reward_navigate]"
    with pytest.raises(ValueError, match="reward_safety"):  # upstream's step would return None
        mosmac_objectives(negative | {"reward_objectives": "[reward_combat,reward_navigate]"})
