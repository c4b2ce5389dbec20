"""The runners that connect an agent to environments: JAX, Gymnasium and `Learner`."""
