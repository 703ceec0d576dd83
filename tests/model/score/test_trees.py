import numpy as np
import pytest

from stream_detector.model.score.trees import DEPTH, LEAVES, Trees


@pytest.mark.parametrize(("rows", "count"), [(1, 3), (97, 0), (250, 40)])
def test_the_sum_is_that_of_walking_each_tree(rows, count):
    rng = np.random.default_rng(rows)
    signals = rng.integers(5, size=(rows, 30)).astype(np.float32)
    column = rng.integers(10, 30, (count, LEAVES)).astype(np.uint16)
    cut, leaf = (
        rng.integers(5, size=(count, LEAVES)).astype(np.float32),
        rng.random((count, LEAVES), np.float32),
    )
    wanted = np.zeros(rows, np.float32)
    for tree in range(count):
        node = np.ones(rows, int)
        for _ in range(DEPTH):
            node = 2 * node + (signals[np.arange(rows), column[tree, node]] > cut[tree, node])
        wanted += leaf[tree, node - LEAVES]
    assert (Trees(column, cut, leaf)(signals) == wanted).all()
