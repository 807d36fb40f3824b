"""CUDA's graphs and its waits, emulated on the CPU at the level of aten operations."""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from fclbench.federation import graphs

aten = torch.ops.aten
_READS = {aten._local_scalar_dense, aten.equal, aten.is_nonzero}
# Under deterministic algorithms CUDA does these by sorting, which is not known to be capturable.
_SORTS = {aten.index_put, aten.index_put_, aten._index_put_impl_, aten.index_add, aten.index_add_}


def tensors_in(tree):
    return [leaf for leaf in tree_leaves(tree) if isinstance(leaf, Tensor)]


def waits(func, args):
    """Whether the host would have to read from the device."""
    if func.overloadpacket is aten.index:
        return any(index.dtype == torch.bool for index in tensors_in(args[1]))
    return func.overloadpacket in _READS or torch.Tag.dynamic_output_shape in func.tags


class Graph(TorchDispatchMode):
    """As on CUDA, a capture changes no tensor, and a replay runs no Python of the step's."""

    def __init__(self):
        super().__init__()
        self.replays = 0
        self._operations, self._before = [], {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if waits(func, args) or func.overloadpacket in _SORTS:
            raise RuntimeError(f"{func} is not permitted when the stream is capturing")
        for tensor in tensors_in((args, kwargs)):
            storage = tensor.untyped_storage()
            if storage.data_ptr() not in self._before:
                self._before[storage.data_ptr()] = storage, storage.clone()
        inputs = tree_map_only(Tensor, Tensor.detach, (args, kwargs))
        result = func(*args, **kwargs)
        is_on_host = kwargs.get("generator") is not None or func.namespace == "profiler"
        if not (is_on_host or func.is_view or torch.Tag.inplace_view in func.tags):
            self._operations.append((func, *inputs, [t.detach() for t in tensors_in(result)]))
        return result

    @contextmanager
    def capture(self, stream):
        with torch.random.fork_rng(devices=[]), self:
            yield
        for storage, content in self._before.values():
            storage.copy_(content)

    def replay(self):
        self.replays += 1
        for func, args, kwargs, outputs in self._operations:
            for output, value in zip(outputs, tensors_in(func(*args, **kwargs)), strict=True):
                output.copy_(value)


def emulate_graphs(monkeypatch, fewest_steps=1):
    """Returns a list that gains each graph as it is made."""
    made, stream = [], SimpleNamespace(wait_stream=lambda other: None)
    monkeypatch.setattr(graphs, "_has_graphs", lambda device: True)
    monkeypatch.setattr(graphs, "_side_stream", lambda device: stream)
    monkeypatch.setattr(graphs, "_FEWEST_STEPS", fewest_steps)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "stream", nullcontext)
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: made.append(Graph()) or made[-1])
    monkeypatch.setattr(torch.cuda, "graph", Graph.capture)
    return made


class Waits(TorchDispatchMode):
    """Lists what would make the host wait, taking all tensors to be on the device but its draws."""

    def __init__(self):
        super().__init__()
        self.found, self._on_host = [], {}

    def upload(self, numbers, device):
        """The one way from the host that does not block."""
        self._on_host.pop(numbers.untyped_storage().data_ptr(), None)
        return numbers

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        places = {tensor.untyped_storage().data_ptr() for tensor in tensors_in((args, kwargs))}
        if kwargs.get("generator") is not None or func.overloadpacket is aten.lift_fresh:
            self._on_host[result.untyped_storage().data_ptr()] = result
        elif waits(func, args) or (places & self._on_host.keys() and not func.is_view):
            self.found.append(str(func))
        return result
