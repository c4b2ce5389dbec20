"""The reinforcement learning agents, each as pure functions over an explicit state."""
