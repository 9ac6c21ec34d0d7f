"""SBX's SAC on our beliefs, or sb3-contrib's RecurrentPPO on raw readings, on one gallery plant.

    python benchmarks/peer_learners.py PEER PLANT [--seconds 600] [--seed N]

It prints the cost against time, as JSON. Each candidate setting gets a short trial, and the best goes on.
Only the winner's own time counts: not the other trials, the imports, compiling the simulator, or the
evaluations. It runs in the peers' own environment, which `race.py` installs.
"""

import argparse
import json
import sys
import time
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from harness import common_cost
from peer_env import Batch, Sight
from sb3_contrib import RecurrentPPO
from sbx import SAC
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecNormalize

import dualwire as dw
from dualwire._trials.world import study

TRIAL = 1 / 15
"""The share of the time that each candidate gets."""
MARKS = np.geomspace(1 / 120, 1, 22)
"""The shares of the time at which the policy is evaluated."""
CANDIDATES: dict[str, list[dict[str, Any]]] = {
    "SAC": [
        {"envs": 32, "width": 64, "ahead": 1.0, "gradient_steps": 16, "n_steps": 1, "ent_coef": "auto_0.03"},
        {"envs": 64, "width": 128, "ahead": 1.0, "gradient_steps": 8, "n_steps": 3, "ent_coef": "auto_0.03"},
        {"envs": 64, "width": 64, "ahead": 0.3, "gradient_steps": 8, "n_steps": 1, "ent_coef": "auto_0.03"},
    ],
    "RecurrentPPO": [
        {"envs": 128, "width": 32, "ahead": 0.5, "n_steps": 32, "batch_size": 2048, "n_epochs": 8},
        {"envs": 256, "width": 64, "ahead": 0.3, "n_steps": 16, "batch_size": 1024, "n_epochs": 4},
    ],
}
"""`ahead` is the discount's reach, as a share of the horizon."""


class Runner(BaseCallback):
    """One candidate, which can be trained a stretch at a time."""

    def __init__(self, args: argparse.Namespace, sight: Sight, settings: dict[str, Any]) -> None:
        super().__init__()
        self.sight, self.settings, self.curve = sight, settings, []
        self.spent, self.marks = 0.0, list(args.seconds * MARKS)
        own = dict(settings)
        gamma = 1 - 1 / max(own.pop("ahead") * sight.world.plant.horizon, 15)
        self.env = VecNormalize(Batch(sight, own.pop("envs"), args.seed), gamma=gamma)
        width, self.origin = own.pop("width"), time.process_time()
        own |= {"gamma": gamma, "seed": args.seed, "learning_rate": lambda _: 2e-3 / (1 + self.spent / 60)}
        if args.peer == "SAC":
            shape = {"net_arch": [width, width]}
            self.peer = SAC("MlpPolicy", self.env, learning_starts=4096, tau=0.01, policy_kwargs=shape, **own)
        else:
            shape = {"lstm_hidden_size": width, "net_arch": [64], "log_std_init": -1}
            self.peer = RecurrentPPO("MlpLstmPolicy", self.env, gae_lambda=0.9, policy_kwargs=shape, **own)
        self.spent = time.process_time() - self.origin

    def run(self, until: float) -> None:
        self.until, self.origin = until, time.process_time() - self.spent
        self.peer.learn(10**12, self, reset_num_timesteps=False)

    def best(self) -> float:
        return min(point["cost"] for point in self.curve)

    def _on_step(self) -> bool:
        self.spent = time.process_time() - self.origin
        if self.spent >= min(self.marks[0], self.until):
            self.marks = [mark for mark in self.marks if mark > self.spent]
            cost = common_cost(self.sight.world.simulator, self.sight.policy(self._act))
            self.curve.append({"seconds": self.spent, "steps": self.num_timesteps, "cost": cost})
            print(self.curve[-1], file=sys.stderr)
            self.origin = time.process_time() - self.spent
        return self.spent < self.until

    def _act(self, seen: np.ndarray, memory: Any) -> tuple[np.ndarray, Any]:
        return self.peer.predict(self.env.normalize_obs(seen), memory, deterministic=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("peer", choices=CANDIDATES)
    parser.add_argument("plant", choices=dw.gallery.PLANTS)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    torch.set_num_threads(1)
    sight = Sight(study(dw.gallery.PLANTS[args.plant]()), believing=args.peer == "SAC")
    runners = [Runner(args, sight, settings) for settings in CANDIDATES[args.peer]]
    for runner in runners:
        runner.run(TRIAL * args.seconds)
    trials, winner = [runner.best() for runner in runners], min(runners, key=Runner.best)
    winner.run(args.seconds)
    versions = {name: version(name) for name in ("sbx-rl", "sb3-contrib", "jax", "torch")}
    print(
        json.dumps(
            {"curve": winner.curve, "settings": winner.settings, "trials": trials, "versions": versions}
        )
    )


if __name__ == "__main__":
    main()
