"""The parts that the Q-learners and the soft actor-critic share."""
