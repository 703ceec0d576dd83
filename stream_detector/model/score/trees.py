"""Sums boosted trees over many rows at once: every branch is taken, and comparisons pick among the leaves."""

from typing import Final

import numpy as np
from numpy.typing import NDArray

from stream_detector.arrays import Bool, Float32
from stream_detector.model.jit import compiled, inlined
from stream_detector.model.network.vector import LANES, ROWS, Block, filled, load, store, where_above

DEPTH: Final = 5
LEAVES: Final = 2**DEPTH
"""Every tree is stored complete. Node 1 is its root, and node i has the children 2i and 2i + 1."""

_SPAN = ROWS * LANES  # rows at once

Columns = NDArray[np.uint16]


class Trees:
    """Each array is (trees, LEAVES). A row goes right at a node where its `column` exceeds the `cut`."""

    def __init__(self, column: Columns, cut: Float32, leaf: Float32) -> None:
        self._used, places = np.unique(column, return_inverse=True)
        self._column, self._cut, self._leaf = places.astype(np.uint16), cut, leaf
        # A tree is shallow if its last two levels decide nothing.
        self._shallow = (leaf == leaf[:, ::4].repeat(4, axis=1)).all(axis=1)

    def __call__(self, signals: Float32) -> Float32:
        """The sum of each row's leaves, added in the trees' order."""
        return _sum_trees(signals, self._used, self._column, self._cut, self._leaf, self._shallow)


@inlined
def _branch(table: Float32, column: Columns, cut: Float32, node: int, left: Block, right: Block) -> Block:
    return where_above(load(table, column[node] * _SPAN, LANES), cut[node], right, left)


@inlined
def _twig(table: Float32, column: Columns, cut: Float32, leaf: Float32, node: int, leaves: int) -> Block:
    """The subtree of four leaves under `node`, in a tree of so many `leaves`."""
    first = 4 * node - leaves
    left = _branch(table, column, cut, 2 * node, leaf[first], leaf[first + 1])
    right = _branch(table, column, cut, 2 * node + 1, leaf[first + 2], leaf[first + 3])
    return _branch(table, column, cut, node, left, right)


@inlined
def _bough(table: Float32, column: Columns, cut: Float32, leaf: Float32, node: int) -> Block:
    """The subtree of eight leaves under `node`."""
    left, right = (
        _twig(table, column, cut, leaf, 2 * node, LEAVES),
        _twig(table, column, cut, leaf, 2 * node + 1, LEAVES),
    )
    return _branch(table, column, cut, node, left, right)


@inlined
def _tree(table: Float32, column: Columns, cut: Float32, leaf: Float32) -> Block:
    left = right = filled(0.0)
    for node in range(2, 4):
        lower, upper = (
            _bough(table, column, cut, leaf, 2 * node),
            _bough(table, column, cut, leaf, 2 * node + 1),
        )
        left, right = right, _branch(table, column, cut, node, lower, upper)
    return _branch(table, column, cut, 1, left, right)


@inlined
def _shallow_tree(table: Float32, column: Columns, cut: Float32, leaf: Float32) -> Block:
    """The top three levels, over every fourth leaf."""
    leaves = leaf[::4]
    left, right = (
        _twig(table, column, cut, leaves, 2, LEAVES // 4),
        _twig(table, column, cut, leaves, 3, LEAVES // 4),
    )
    return _branch(table, column, cut, 1, left, right)


@compiled
def _sum_trees(
    signals: Float32, used: Columns, column: Columns, cut: Float32, leaf: Float32, shallow: Bool
) -> Float32:
    spare = np.zeros(len(used) * _SPAN + 16, np.float32)
    table = spare[-np.int64(spare.ctypes.data) % 64 // 4 :]  # a line for each signal in use, on a cache line
    out = np.empty(len(signals) + _SPAN, np.float32)
    for first in range(0, len(signals), _SPAN):
        rows = signals[first : first + _SPAN]
        for place in range(len(used)):
            for i in range(len(rows)):
                table[np.uint64(place * _SPAN + i)] = rows[i, used[place]]
        total = filled(0.0)
        for tree in range(len(leaf)):
            if shallow[tree]:
                total = total + _shallow_tree(table, column[tree], cut[tree], leaf[tree])
            else:
                total = total + _tree(table, column[tree], cut[tree], leaf[tree])
        store(out, first, LANES, total)
    return out[: len(signals)]
