"""SBX's SAC on one environment. It prints its returns against time, as JSON.

    python benchmarks/peer_sac.py ENV --seconds S [--seed N] [--settings JSON] [--goal RETURN --every STEPS]

SBX needs an older JAX than dualwire, so this runs in an environment of its own, with the packages sbx-rl,
mujoco and imageio. The time includes compiling, and leaves out the evaluations.
"""

import argparse
import json
import time
from typing import Any

import gymnasium
import numpy as np
from sbx import SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise

EPISODES, FIRST_SEED = 100, 1000


def published(name: str) -> dict[str, Any]:
    """RL Baselines3 Zoo's settings. SBX only imitates gSDE, so the mountain car gets its noise for TD3."""
    if name != "MountainCarContinuous-v0":
        return {"learning_starts": 10_000} if name.endswith("v5") else {"learning_rate": 1e-3}
    return {
        "batch_size": 512,
        "ent_coef": 0.1,
        "train_freq": 32,
        "gradient_steps": 32,
        "gamma": 0.9999,
        "tau": 0.01,
        "learning_starts": 0,
        "policy_kwargs": {"net_arch": [64, 64]},
        "action_noise": OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, 0.5)),
    }


def mean_return(model: SAC, name: str) -> float:
    envs = gymnasium.make_vec(name, EPISODES, vectorization_mode="sync")
    seen, running, total = envs.reset(seed=FIRST_SEED)[0], np.ones(EPISODES, bool), 0.0
    while running.any():
        seen, reward, terminated, truncated, _ = envs.step(model.predict(seen, deterministic=True)[0])
        total, running = total + reward[running].sum(), running & ~(terminated | truncated)
    return float(total / EPISODES)


class Clock(BaseCallback):
    """Stops training when the time is up, or at the first evaluation that reaches the goal."""

    def __init__(self, args: argparse.Namespace) -> None:
        super().__init__()
        self.args, self.curve, self.start = args, [], time.perf_counter()

    def _on_step(self) -> bool:
        args, seconds = self.args, time.perf_counter() - self.start
        if seconds < args.seconds and self.num_timesteps % args.every:
            return True
        found = mean_return(self.model, args.env)
        self.curve.append({"steps": self.num_timesteps, "seconds": seconds, "return": found})
        self.start = time.perf_counter() - seconds
        return seconds < args.seconds and found < args.goal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("env")
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--settings", type=json.loads, default={})
    parser.add_argument("--goal", type=float, default=np.inf)
    parser.add_argument("--every", type=int, default=10**9)
    args = parser.parse_args()
    clock = Clock(args)
    SAC("MlpPolicy", args.env, seed=args.seed, **args.settings or published(args.env)).learn(10**9, clock)
    print(json.dumps(clock.curve))


if __name__ == "__main__":
    main()
