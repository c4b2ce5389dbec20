"""A sort-based reference implementation of crowding distance."""

import numpy as np


def compute_naive_distances(returns):
    total = np.zeros(len(returns))
    for column in np.transpose(returns):
        if np.ptp(column) > 0:
            order = np.argsort(column)
            total[order[1:-1]] += (column[order[2:]] - column[order[:-2]]) / np.ptp(column)
            total[order[[0, -1]]] = np.inf
    return total
