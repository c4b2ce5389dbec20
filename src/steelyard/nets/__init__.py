"""Function approximators: feedforward networks, echo state networks and their optimizers."""
