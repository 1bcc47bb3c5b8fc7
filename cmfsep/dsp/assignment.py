"""The linear assignment problem, by shortest augmenting paths (Jonker and Volgenant, 1987).

SciPy has it, but importing scipy.optimize takes 0.4 s, longer than a short clip takes to separate.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def best_pairs(scores: ArrayLike) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows, in order, and the columns that give the largest sum of as many pairs as can be made."""
    costs = -np.asarray(scores, float)
    transposed = costs.shape[0] > costs.shape[1]
    if transposed:
        costs = costs.T
    width = costs.shape[1]
    row_of_column = np.full(width, -1)
    prices = np.zeros(width)
    for row, row_costs in enumerate(costs):
        # Dijkstra's search runs from this row to the nearest column that is still free.
        distances = row_costs - prices
        previous = np.full(width, -1)
        unvisited = np.ones(width, bool)
        column = distances.argmin()
        while row_of_column[column] >= 0:
            unvisited[column] = False
            reduced = costs[row_of_column[column]] - prices
            onward = distances[column] + reduced - reduced[column]
            shorter = unvisited & (onward < distances)
            distances[shorter] = onward[shorter]
            previous[shorter] = column
            column = np.flatnonzero(unvisited)[distances[unvisited].argmin()]
        prices[~unvisited] += distances[~unvisited] - distances[column]
        # Each row on the path moves one column along it, which frees the first column for this row.
        while previous[column] >= 0:
            row_of_column[column] = row_of_column[previous[column]]
            column = previous[column]
        row_of_column[column] = row
    columns = np.flatnonzero(row_of_column >= 0)
    rows = row_of_column[columns]
    if transposed:
        return columns, rows
    return np.sort(rows), columns[rows.argsort()]
