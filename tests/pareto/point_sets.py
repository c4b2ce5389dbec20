"""Point sets shared by the geometry and indicator tests."""

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

few_examples = settings(derandomize=True, deadline=None, max_examples=40, database=None)
small_point_sets = arrays(
    np.int64, array_shapes(min_dims=2, max_dims=2, max_side=6), elements=st.integers(1, 4)
)
# Three vertices of the convex hull, a concave point, one on an edge, a dominated one, a duplicate.
POINTS = np.array([[0, 4], [4, 0], [3, 3], [1, 3.2], [3.5, 1.5], [2, 2], [3, 3]])
