"""Deep Q-learning on vector rewards: the conditioned network and its baselines."""
