"""Multi-objective reinforcement learning for priorities that change."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steelyard._import_hook import call_after_import
from steelyard.envs.registration import register_envs
from steelyard.errors import SteelyardError

if TYPE_CHECKING:
    from steelyard.agents.dqn.config import CN, CNUVFA, MN, MO, UVFA, CNActive, Scalarized
    from steelyard.agents.ppo.config import PPO
    from steelyard.agents.rc_adp import RCADP
    from steelyard.agents.sac.config import CAC
    from steelyard.envs.jax_env import JaxEnv
    from steelyard.envs.suites.brax_env import from_brax
    from steelyard.envs.suites.gymnax_env import from_gymnax
    from steelyard.evaluation.evaluate import evaluate
    from steelyard.experiments.compare import Task, compare
    from steelyard.objectives import Objective
    from steelyard.onnx_export.model import export
    from steelyard.pareto.front import Front
    from steelyard.pareto.selection.choice import Choice
    from steelyard.pareto.selection.limits import Limit
    from steelyard.pareto.selection.unattainable import Unattainable
    from steelyard.policy.policy import Policy
    from steelyard.report import write_report
    from steelyard.report.animation import animate
    from steelyard.runs.check import check
    from steelyard.runs.load import load
    from steelyard.runs.load_run import load_run
    from steelyard.runs.progress import Progress
    from steelyard.runs.result import Run
    from steelyard.runs.resume import resume
    from steelyard.runs.train import train
    from steelyard.training.learner import Learner

__version__ = "0.2.0"

# Each name is imported on first use, so that `--help` imports neither JAX nor Gymnasium.
_MODULES_BY_NAME = {
    "CAC": "agents.sac.config",
    "CN": "agents.dqn.config",
    "CNActive": "agents.dqn.config",
    "CNUVFA": "agents.dqn.config",
    "MN": "agents.dqn.config",
    "MO": "agents.dqn.config",
    "PPO": "agents.ppo.config",
    "RCADP": "agents.rc_adp",
    "Scalarized": "agents.dqn.config",
    "UVFA": "agents.dqn.config",
    "Choice": "pareto.selection.choice",
    "Front": "pareto.front",
    "JaxEnv": "envs.jax_env",
    "Learner": "training.learner",
    "Limit": "pareto.selection.limits",
    "Objective": "objectives",
    "Policy": "policy.policy",
    "Progress": "runs.progress",
    "Run": "runs.result",
    "Task": "experiments.compare",
    "Unattainable": "pareto.selection.unattainable",
    "animate": "report.animation",
    "check": "runs.check",
    "compare": "experiments.compare",
    "evaluate": "evaluation.evaluate",
    "export": "onnx_export.model",
    "from_brax": "envs.suites.brax_env",
    "from_gymnax": "envs.suites.gymnax_env",
    "load": "runs.load",
    "load_run": "runs.load_run",
    "resume": "runs.resume",
    "train": "runs.train",
    "write_report": "report",
}
__all__ = [
    "CAC",
    "CN",
    "CNUVFA",
    "MN",
    "MO",
    "PPO",
    "RCADP",
    "UVFA",
    "CNActive",
    "Choice",
    "Front",
    "JaxEnv",
    "Learner",
    "Limit",
    "Objective",
    "Policy",
    "Progress",
    "Run",
    "Scalarized",
    "SteelyardError",
    "Task",
    "Unattainable",
    "__version__",
    "animate",
    "check",
    "compare",
    "evaluate",
    "export",
    "from_brax",
    "from_gymnax",
    "load",
    "load_run",
    "resume",
    "train",
    "write_report",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _MODULES_BY_NAME:
            raise AttributeError(f"module 'steelyard' has no attribute {name!r}")
        return getattr(import_module(f"steelyard.{_MODULES_BY_NAME[name]}"), name)


def __dir__() -> list[str]:
    return __all__


call_after_import("gymnasium", register_envs)
