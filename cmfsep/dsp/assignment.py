"""The linear assignment problem, by shortest augmenting paths (Jonker and Volgenant, 1987).

SciPy has it, but takes longer to import than a short recording takes to separate.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def best_pairs(scores: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows, in order, and the columns that give the largest sum of as many pairs as can be made."""
    costs = -np.asarray(scores, float)
    if flipped := costs.shape[0] > costs.shape[1]:
        costs = costs.T
    owners, prices = np.full(costs.shape[1], -1), np.zeros(costs.shape[1])
    for row, own in enumerate(costs):
        distances, before, left = own - prices, np.full(len(own), -1), np.ones(len(own), bool)
        while owners[column := np.flatnonzero(left)[distances[left].argmin()]] >= 0:
            left[column], reduced = False, costs[owners[column]] - prices
            onward = distances[column] + reduced - reduced[column]
            shorter = left & (onward < distances)
            distances[shorter], before[shorter] = onward[shorter], column
        prices += ~left * (distances - distances[column])
        while before[column] >= 0:
            owners[column], column = owners[before[column]], before[column]
        owners[column] = row
    columns = np.flatnonzero(owners >= 0)
    return (
        (columns, owners[columns])
        if flipped
        else (np.sort(owners[columns]), columns[owners[columns].argsort()])
    )
