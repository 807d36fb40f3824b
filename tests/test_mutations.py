"""The faults that make a benchmark subtly wrong: put into the real code, each must fail a test."""

import inspect
from dataclasses import dataclass, field
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from types import CodeType

import pytest


@dataclass
class Mutation:
    function: str
    right: str
    wrong: str
    test_file: str
    test: str
    arguments: dict = field(default_factory=dict)


MUTATIONS = {
    "a penalty's sign": Mutation(
        "fclbench.toolbox.importance:add_penalty_gradient",
        "value=strength",
        "value=-strength",
        "strategies/test_fedcurv.py",
        "test_the_round_anchor_is_the_model_just_received",
    ),
    "an unweighted average": Mutation(
        "fclbench.federation.strategy:Strategy.aggregate",
        "mean.add(update.weights, update.size)",
        "mean.add(update.weights, 1)",
        "strategies/test_fedavg.py",
        "test_the_average_is_flowers",
    ),
    "a skipped buffer": Mutation(
        "fclbench.federation.weights:WeightedMean.add",
        "in self.value.items():",
        "in [each for each in self.value.items() if 'running_var' not in each[0]]:",
        "strategies/test_fedavg.py",
        "test_the_average_is_flowers",
    ),
    # The loss stays finite, so it takes more than a diverged run to notice.
    "a replayed image through the wrong head": Mutation(
        "fclbench.federation.client:Client.cross_entropy",
        "self.restrict(logits, batch.task), batch.y,",
        "self.restrict(logits, self.task), batch.y.clamp(min=self.classes([self.task])[0]),",
        "strategies/test_er_fl.py",
        "test_each_replayed_image_goes_through_its_own_head",
        {"settings": {"setting": "task"}},
    ),
    "a queue without its floor": Mutation(
        "fclbench.strategies.fedqcl:FedQCL.fit",
        "max(0.0, ",
        "(",
        "strategies/test_fedqcl.py",
        "test_three_queue_updates_by_hand",
    ),
    "a test image in training": Mutation(
        "fclbench.data.tasks:form_tasks",
        "own[~rows.is_test[own]]",
        "own",
        "strategies/test_fedavg.py",
        "test_an_epoch_holds_each_of_the_clients_training_images_once_and_no_test_image",
    ),
}


def code_within(code):
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_within(constant)


def mutated_code(function, right, wrong):
    """Compiled within its whole file, so that `super()` and line numbers still hold."""
    own, path = inspect.getsource(function), Path(function.__code__.co_filename)
    assert own.count(right) == 1, f"{function.__qualname__} has changed. Update its mutation."
    module = compile(path.read_text().replace(own, own.replace(right, wrong)), path, "exec")
    return next(code for code in code_within(module) if code.co_qualname == function.__qualname__)


def load_test(file, name):
    spec = spec_from_file_location(Path(file).stem, Path(__file__).parent / file)
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return getattr(module, name)


@pytest.mark.parametrize("mutation", MUTATIONS.values(), ids=MUTATIONS)
def test_an_ordinary_test_catches(mutation, monkeypatch):
    test = load_test(mutation.test_file, mutation.test)
    test(**mutation.arguments)

    function = inspect.unwrap(resolve_name(mutation.function))
    monkeypatch.setattr(
        function, "__code__", mutated_code(function, mutation.right, mutation.wrong)
    )
    with pytest.raises(AssertionError) as caught:
        test(**mutation.arguments)
    assert caught.traceback[-1].name != "run", "The run broke down before anything was compared."
