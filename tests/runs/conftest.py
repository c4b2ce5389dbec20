import pytest

from steelyard.training.trainer import ChunkResult, Trainer
from tests.runs.small_runs import SPECIAL_OBJECTIVE_NAMES, register_fake_agent, train_small_run  # noqa: F401


@pytest.fixture(scope="session")
def uninterrupted_run(tmp_path_factory):
    return train_small_run(tmp_path_factory.mktemp("uninterrupted"))


@pytest.fixture(scope="session")
def evaluated_run(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("evaluated")
    return train_small_run(output_directory, objectives=SPECIAL_OBJECTIVE_NAMES, evaluate=True)


@pytest.fixture
def fake_metrics(monkeypatch):
    """Report one gradient step per environment step after step 300, whose loss is its index."""
    advance = Trainer.advance

    def advance_with_metrics(trainer):
        start_step = max(trainer.step, 300)
        episodes = advance(trainer).episodes
        if trainer.step <= start_step:
            return ChunkResult(episodes, {})
        mean_index = (start_step + trainer.step - 1) / 2
        return ChunkResult(
            episodes, {"loss": mean_index, "update_count": trainer.step - start_step}
        )

    monkeypatch.setattr(Trainer, "advance", advance_with_metrics)
