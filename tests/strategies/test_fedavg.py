import numpy as np
import pytest
import torch

from support.trials import BATCH_NORM, SETTINGS, assert_same, identical, run


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_client_descends_the_cross_entropy_over_the_settings_classes(setting):
    trial = run("fedavg", setting=setting, rounds=1, epochs=2)
    for call in trial.calls("fit", client=0):
        trial.assert_minimises(
            call,
            lambda network, batch, now=call.task: trial.cross_entropy(
                network(batch.x), batch.y, now
            ).mean(),
        )


def test_adam_starts_afresh_in_each_round():
    trial = run("fedavg", optimizer="adam", lr=0.001, setting="domain")
    call = trial.calls("fit", client=0)[1]
    network = trial.network(call.shared["weights"])
    optimizer = torch.optim.Adam(network.parameters(), 0.001)
    for batch in trial.batches(call):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(batch.x), batch.y).backward()
        optimizer.step()
    assert_same(call.answer.weights, network.state_dict())


def test_the_average_is_flowers():
    from flwr import common
    from flwr.server.strategy import FedAvg

    flower = FedAvg(inplace=False)
    trial = run("fedavg", rounds=1, **BATCH_NORM)
    for task, sizes in enumerate(trial.record.data.client_sizes):
        ours = trial.weights_after(task)
        names = [name for name in trial.network(ours).state_dict() if "num_batches" not in name]
        results = []
        for call in trial.calls("fit", task=task):
            upload = common.ndarrays_to_parameters([call.answer.weights[k].numpy() for k in names])
            done = common.Status(common.Code.OK, "")
            results.append((None, common.FitRes(done, upload, sizes[call.client], {})))
        mean, _ = flower.aggregate_fit(1, results, [])
        theirs = map(torch.from_numpy, common.parameters_to_ndarrays(mean))
        assert_same({name: ours[name] for name in names}, zip(names, theirs, strict=True))


def test_a_count_of_batches_takes_the_maximum():
    trial = run("fedavg", rounds=1, batch_size=3, **BATCH_NORM)
    name = "body.2.num_batches_tracked"
    counts = [call.answer.weights[name].item() for call in trial.calls("fit", task=0)]
    assert len(set(counts)) > 1
    assert trial.weights_after(0)[name].item() == max(counts)


def test_a_round_without_clients_leaves_the_model_as_it_was():
    trial = run("fedavg", absent={(1, 1): [0, 1, 2], (1, 2): [0, 1, 2]}, rounds=3, clients=1)
    (only,) = trial.calls("fit", task=1)
    assert identical(trial.weights_after(1), only.answer.weights)


def test_an_epoch_holds_each_of_the_clients_training_images_once_and_no_test_image():
    trial = run("fedavg", rounds=1)
    collection, division = trial.host.collection, trial.host.division
    for call in trial.calls("fit"):
        rows = torch.cat([batch.index for batch in trial.batches(call)]).numpy()
        assert not collection.is_test[rows].any()
        assert np.array_equal(np.sort(rows), division.train(call.task, call.client))
        assert torch.equal(torch.cat([b.x for b in trial.batches(call)]), trial.images(rows)[0])
