import jax
import numpy as np

from steelyard.nets.echo_state import EchoStateConfig, EchoStateNetwork


def fit_and_predict(config, inputs, targets):
    def run_network():
        network = EchoStateNetwork(inputs.shape[1], targets.shape[1], config, jax.random.key(0))
        network = network.fit(inputs, targets, ridge=1e-4)
        return network.readout, network(inputs)

    return map(np.asarray, jax.jit(run_network)())


def test_direct_links_recover_the_coefficients_of_a_recurrence():
    inputs = np.random.default_rng(0).uniform(-1, 1, (200, 1)).astype(np.float32)
    targets = np.zeros_like(inputs)
    for step in range(200):
        targets[step] = np.tanh(1.5 * inputs[step] - 0.5 * targets[step - 1])
    config = EchoStateConfig(size=3, input_scale=9, direct_links=True, tanh_output=True)
    readout, outputs = fit_and_predict(config, inputs, targets)
    np.testing.assert_allclose(readout[:, 0], [1.5, -0.5, 0, 0, 0], atol=0.01)
    np.testing.assert_allclose(outputs, targets, atol=0.01)


def test_output_feedback_gives_memory_to_a_nonrecurrent_reservoir():
    inputs = np.random.default_rng(0).uniform(-0.2, 0.2, (200, 1)).astype(np.float32)
    targets = np.zeros_like(inputs)
    for step in range(200):
        targets[step] = inputs[step] + 0.8 * targets[step - 1]
    config = EchoStateConfig(size=20, spectral_radius=0, feedback_scale=0.5)
    _, outputs = fit_and_predict(config, inputs, targets)
    np.testing.assert_allclose(outputs, targets, atol=0.01)
