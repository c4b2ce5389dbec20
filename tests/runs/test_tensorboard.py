from tensorboardX import SummaryWriter

from tests.runs.small_runs import train_small_run


def test_returns_and_training_metrics_are_logged(tmp_path, monkeypatch, fake_metrics):
    losses, add_scalar = [], SummaryWriter.add_scalar

    def record_scalar(writer, tag, value, step):
        if tag == "train/loss":
            losses.append((step, value))
        add_scalar(writer, tag, value, step)

    monkeypatch.setattr(SummaryWriter, "add_scalar", record_scalar)
    train_small_run(tmp_path, tensorboard=True)
    (event_file,) = (tmp_path / "tensorboard").iterdir()
    assert b"discounted_return/left" in event_file.read_bytes()
    assert b"total/left" in event_file.read_bytes()
    assert b"train/loss" in event_file.read_bytes()
    assert losses == [(500, 399.5), (752, 625.5), (1000, 875.5)]
