"""What the stages of a sample ask of whatever runs their tasks, and two ways to run them with no cluster."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, TypeVar

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")


def batched(items: list[T], size: int) -> list[list[T]]:
    return [items[at : at + size] for at in range(0, len(items), size)]


@dataclass(frozen=True)
class Held(Generic[R]):
    """The results of a stage's tasks. They stay where they were made, until a later task takes them."""

    parts: list[Any]

    def take(self, order: Sequence[int]) -> "Held[R]":
        return Held([self.parts[i] for i in order])


class Tasks(ABC):
    """A task is `function(context, item)`."""

    @abstractmethod
    def start(self, stage: str, function: Callable[[C, T], R], context: C, items: Sequence[T]) -> Held[R]:
        """One task an item."""

    @abstractmethod
    def combine(self, stage: str, function: Callable[..., R], context: object, *held: Held[Any]) -> R:
        """One task, which is given the context and then a list for each of `held`."""


class Serial(Tasks):
    """One after another, inside a task that has a whole sample to do."""

    def start(self, stage: str, function: Callable[[C, T], R], context: C, items: Sequence[T]) -> Held[R]:
        return Held([function(context, item) for item in items])

    def combine(self, stage: str, function: Callable[..., R], context: object, *held: Held[Any]) -> R:
        return function(context, *(each.parts for each in held))


class Delayed(Tasks):
    """On the scheduler that the user has set for Dask."""

    def start(self, stage: str, function: Callable[[C, T], R], context: C, items: Sequence[T]) -> Held[R]:
        from dask.delayed import delayed

        return Held([delayed(partial(function, context, item), pure=False)() for item in items])

    def combine(self, stage: str, function: Callable[..., R], context: object, *held: Held[Any]) -> R:
        from dask.delayed import delayed

        result: R = delayed(partial(function, context), pure=False)(*(each.parts for each in held)).compute()
        return result
