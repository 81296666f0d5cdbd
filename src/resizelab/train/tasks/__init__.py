"""What differs between tasks: the data, the network's head, the loss and the metric."""

from .classify import Classification
from .task import Prediction, Task

TASKS: dict[str, type[Task]] = {"classify": Classification}

__all__ = ["TASKS", "Prediction", "Task"]
