"""Selection of weights from a front, subject to lower bounds on the mean returns."""
