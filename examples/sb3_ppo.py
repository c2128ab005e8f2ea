"""stable-baselines3's PPO on the hidden game: python examples/sb3_ppo.py

It needs `pip install 'maze-jax[gymnasium]' stable-baselines3`. The policy has no memory of its own, so it sees the
last few observations.
"""

import argparse

import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize

import maze_jax.gym  # noqa: F401 (registers MazeJax-v0)

ENVIRONMENTS = 8
STACKED_OBSERVATIONS = 4


def make_games(family: str, split: str, seed: int) -> VecEnv:
    """`make_vec_env` puts a `Monitor` around each game, which passes its `is_success` on to the log."""
    games = make_vec_env("MazeJax-v0", ENVIRONMENTS, seed, env_kwargs={"family": family, "split": split})
    return VecNormalize(VecFrameStack(games, STACKED_OBSERVATIONS), norm_obs=False)


def success_rate(model: PPO, games: VecEnv, episodes: int) -> float:
    successes = []

    def note_success(step: dict, _: dict) -> None:
        if step["done"]:
            successes.append(step["info"]["is_success"])

    evaluate_policy(model, games, episodes, deterministic=False, callback=note_success)
    return float(np.mean(successes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--family", default="3x3-keys")
    parser.add_argument("--steps", type=int, default=60_000)
    parser.add_argument("--games", type=int, default=200, help="to play on test layouts, before and after training")
    parser.add_argument("--seed", type=int, default=0)
    flags = parser.parse_args()

    training_games = make_games(flags.family, "train", flags.seed)
    test_games = make_games(flags.family, "test", flags.seed)
    model = PPO(
        "MlpPolicy", training_games, n_steps=256, batch_size=256, learning_rate=1e-3, seed=flags.seed, verbose=1
    )
    before = success_rate(model, test_games, flags.games)
    model.learn(flags.steps, log_interval=5)  # Logs rollout/success_rate.
    after = success_rate(model, test_games, flags.games)
    print(f"Success in {flags.games:,} games on test layouts: {before:.1%} before training, {after:.1%} after")


if __name__ == "__main__":
    main()
