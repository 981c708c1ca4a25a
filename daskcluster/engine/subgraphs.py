"""The tasks that make each chunk of a Dask collection, so that one task can make many chunks in turn."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from typing import Any, NamedTuple

from dask.core import istask
from dask.task_spec import GraphNode
from dask.typing import Key

Graph = dict[Key, Any]  # as Dask types it: tasks, data or futures

_MOST_TASKS = 32  # of one chunk; more are worth spreading over threads
_SEVERAL = -1


class Subgraph(NamedTuple):
    tasks: Graph  # those that no other chunk needs
    inputs: list[Key]  # what they take from the rest of the graph; with no tasks, the chunk itself


def subgraphs(graph: Graph, keys: Sequence[Key], fixed: Container[Key]) -> list[Subgraph]:
    """Each key's own part of the graph. The `fixed` tasks must stay the scheduler's to place."""
    owners, found = _owners(graph, keys), []
    for key in keys:
        tasks: Graph = {}
        inputs: dict[Key, None] = {}
        waiting = [key]
        while waiting:
            node = graph.get(key := waiting.pop())
            if owners[key] == _SEVERAL or key in fixed or not (isinstance(node, GraphNode) and istask(node)):
                inputs[key] = None
            elif key not in tasks:
                tasks[key] = node
                waiting += node.dependencies
        found.append(Subgraph(tasks, list(inputs)))
    return found


def count_users(found: Sequence[Subgraph]) -> Counter[Key]:
    """How many chunks need each input."""
    return Counter(key for subgraph in found for key in subgraph.inputs)


def are_independent(graph: Graph, found: Sequence[Subgraph], users: Mapping[Key, int]) -> bool:
    """Whether each chunk can be made on its own: from stored data, and from results that all of them need.

    After a shuffle or a rechunk they cannot, and a task for many chunks would hold all their inputs at once.
    """
    if any(getattr(node, "block_fusion", False) for node in graph.values()):
        return False  # the barrier of a P2P shuffle, whose tasks the scheduler must see
    return all(len(subgraph.tasks) <= _MOST_TASKS for subgraph in found) and all(
        count == len(found) or not istask(graph.get(key)) for key, count in users.items()
    )


def _owners(graph: Graph, keys: Sequence[Key]) -> dict[Key, int]:
    """For each node, the number of the one key that needs it, or `_SEVERAL`."""
    owners: dict[Key, int] = {}
    for number, first in enumerate(keys):
        waiting = [first]
        while waiting:
            key = waiting.pop()
            if owners.get(key) not in (number, _SEVERAL):
                owners[key] = _SEVERAL if key in owners else number
                if isinstance(node := graph.get(key), GraphNode):
                    waiting += node.dependencies
    return owners
