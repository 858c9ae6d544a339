"""How good lists are, user by user."""

from typing import NamedTuple

import numpy as np

from likely._arrays import Floats, Ints
from likely.recommend.csr import Csr, among, pair_keys


class Quality(NamedTuple):
    hit: Floats  # 1 where a list holds any wanted item
    recall: Floats
    ndcg: Floats


def list_quality(lists: Ints, wanted: Csr) -> Quality:
    """`lists` is users x ranks, with -1 for no item. Every user has a wanted item."""
    hits = among(pair_keys(np.arange(len(lists))[:, None], lists), np.sort(wanted.keys()))
    gains, counts = 1 / np.log2(np.arange(lists.shape[1]) + 2), wanted.lengths()
    ideal = gains.cumsum()[np.minimum(counts, len(gains)) - 1]
    return Quality(hits.any(axis=1).astype(float), hits.sum(axis=1) / counts, hits @ gains / ideal)
