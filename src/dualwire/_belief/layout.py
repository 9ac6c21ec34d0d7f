"""Vectors as tables of independent blocks, which are filtered side by side."""

from collections.abc import Sequence

import numpy as np

from dualwire._base.numerics import Array, positions, take


class Layout:
    """A vector's entries in a table (row, block), padded with zeros. An entry of -1 is padding too."""

    def __init__(self, blocks: Sequence[Sequence[int]], count: int) -> None:
        self.count, self.shape = count, (max(map(len, blocks)), len(blocks))
        rows = range(self.shape[0])
        self.entries = [block[row] if row < len(block) else -1 for row in rows for block in blocks]
        self.places = positions(self.entries, count)

    def split(self, vector: Array) -> Array:
        """The table of a batch of vectors."""
        return take(vector, self.entries).reshape(*self.shape, *vector.shape[1:])

    def join(self, table: Array) -> Array:
        """The vectors of a batch of tables."""
        return take(table.reshape(len(self.entries), *table.shape[2:]), self.places)

    def constant(self, vector: Array, padding: float) -> np.ndarray:
        """The table of constants, with `padding` in the gaps."""
        padded = np.concatenate([vector, np.full((1, *np.shape(vector)[1:]), padding)])
        return padded[self.entries].reshape(*self.shape, *padded.shape[1:])


def pack_blocks(labels: np.ndarray) -> list[list[int]]:
    """The labels of each block. Small groups share a block, as every block is padded to the largest."""
    sizes = {int(label): int(n) for label, n in zip(*np.unique(labels, return_counts=True), strict=True)}
    blocks: list[list[int]] = []
    for label in sorted(sizes, key=lambda label: -sizes[label]):
        roomy = [b for b in blocks if sum(sizes[other] for other in b) + sizes[label] <= max(sizes.values())]
        if roomy:
            roomy[0].append(label)
        else:
            blocks.append([label])
    return blocks
