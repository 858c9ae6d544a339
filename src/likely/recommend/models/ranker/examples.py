"""Held-out lists as examples to learn from: candidates, features, and which were wanted.

Most candidates are plainly unwanted. Each is kept with a chance that grows with its score under the
starting weights, and then stands for 1 / chance candidates (the Horvitz-Thompson estimate).
"""

from typing import NamedTuple

import numpy as np

from likely._arrays import Flags, Floats, Ints
from likely._kernels.ranker import profiles as profile
from likely._kernels.ranker.candidates import OWN
from likely.recommend.csr import among, pair_keys
from likely.recommend.models.ranker.candidates import Candidates
from likely.recommend.models.ranker.model import log_odds

_SHARPNESS = 0.5  # the starting weights are only a guess, so they are half believed


class Examples(NamedTuple):
    lengths: Ints  # of each list
    rows: Floats
    boosts: Floats
    wanted: Flags

    @classmethod
    def joined(cls, parts: list["Examples"]) -> "Examples":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    @property
    def owned(self) -> Flags:
        return self.rows[:, OWN + profile.OWNED] > 0


def examples_of(
    candidates: Candidates, run: range, rows: Floats, wanted_keys: Ints, start: Floats,
    unwanted: float, rng: np.random.Generator,
) -> Examples:  # fmt: skip
    """From one run of `candidates.features`.

    A list keeps about `unwanted` of its unwanted rows. One without a wanted row teaches nothing.
    """
    starts, count = candidates.starts[run.start : run.stop + 1], len(run)
    owners = np.repeat(np.arange(count), np.diff(starts))
    keys = pair_keys(owners + run.start, candidates.items[starts[0] : starts[-1]])
    wanted = among(keys, wanted_keys)
    scores = log_odds(start[None], rows)
    odds = np.exp(_SHARPNESS * scores.astype(np.float64))
    chances = np.minimum(unwanted * odds / np.bincount(owners, odds)[owners], 1)
    chances[wanted] = 1
    teaches = np.bincount(owners, wanted, count) > 0
    kept = np.flatnonzero(teaches[owners] & (rng.random(len(rows)) < chances))
    lengths = np.bincount(owners[kept], minlength=count)[teaches]
    boosts = (1 / chances[kept]).astype(np.float32)
    return Examples(lengths, rows[kept], boosts, wanted[kept])
