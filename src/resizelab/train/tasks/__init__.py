"""What differs between tasks: the data, the network's head, the loss and the metric."""

from .classify import Classification
from .detect import BoxDetection, Detection
from .quality import Quality
from .task import Prediction, Task

TASKS: dict[str, type[Task]] = {
    "classify": Classification,
    "detect": Detection,
    "detect-boxes": BoxDetection,
    "quality": Quality,
}

__all__ = ["TASKS", "Prediction", "Task"]
