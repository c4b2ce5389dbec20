import subprocess
import sys


def test_a_worker_does_not_run_an_unguarded_script_again(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os\n"
        "from steelyard.experiments.jobs.worker import Worker\n"
        "print('started')\n"
        "worker = Worker()\n"
        "print(len({os.getpid(), *[worker.call(lambda: os.getpid()) for _ in range(3)]}))\n"
    )
    process = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (process.stdout.split(), process.stderr) == (["started", "2"], "")
