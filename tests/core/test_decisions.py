"""The records of subgoals."""

import gymnasium as gym

import hierwrap
from hierwrap.core.subgoals import Ending


def test_the_decisions_of_an_episode_hold_every_reward_however_long_they_last():
    env = hierwrap.SubgoalWrapper(
        gym.make("MountainCar-v0"),
        "first",
        describe=lambda obs, info: "A valley.",
        options=lambda obs, info: ["right"],
        progress=lambda subgoal, obs, info: obs[0],
        replan_every=20,
        max_steps=45,
    )
    decisions = []
    with env.hierarchy.listen(decisions.append):
        start = env.reset(seed=0)[0]["observation"]
        infos = [env.step(2)[-1] for _ in range(45)]
    assert [(d.steps, d.env_reward, d.ending, d.truncated) for d in decisions] == [
        (20, -20, Ending.EXPIRED, False),
        (20, -20, Ending.EXPIRED, False),
        (5, -5, Ending.NOT_YET, True),
    ]
    assert [row[1] for d in decisions for row in d.rewards] == [i["subgoal_reward"] for i in infos]
    assert (decisions[0].obs == start).all() and decisions[0].choice == 0
