"""Sites that are late, gone or unsound. The round goes on without them."""

import shutil
from dataclasses import replace

import pytest
import torch

import fclbench
from fclbench import Update
from fclbench.backends.flower.post import Post
from fclbench.backends.flower.wire import ANSWER, Request, Response, parcels_of
from fclbench.backends.transports import LocalTransport
from fclbench.federation.packing import Packed
from fclbench.federation.transport import AbsentError
from fclbench.results.board import boards
from fclbench.results.tables import render
from support.built_in import BUILT_IN, briefly
from support.repeats import hashes, job_of, train_alone
from support.runs import CPU, play


def at(request):
    return request.moment.task, request.moment.round, request.moment.hook


def losing(is_lost):
    class Losing(LocalTransport):
        def carry(self, calls, workers):
            for call, reply in zip(calls, super().carry(calls, workers), strict=True):
                if is_lost(call):
                    raise AbsentError({call.client: "gone"})
                yield reply

    return Losing


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_strategy_goes_on_without_a_site(name, tmp_path):
    """Client 0 is away from the first task's end into the next task, and 1 for the first round."""

    def is_lost(call):
        now = call.now
        away = (0, 0, True) <= (now.task, now.round, now.task_is_over) < (1, 1, False)
        return (call.client == 0 and away) or (call.client, now.task, now.round) == (1, 0, 0)

    job = job_of(name, tmp_path, **{"tasks": 2, "alpha": 100} | briefly(name))
    record = train_alone(job, transport=losing(is_lost))
    assert record.status == "complete"
    assert (record.rounds[0].absent, set(record.rounds[0].losses)) == ({1: "gone"}, {0, 2})
    assert record.rounds[-1].absent == {}


@pytest.mark.parametrize("name", ["er-fl", "fedqcl", "scaffold", "si"])
def test_calls_missed_between_tasks_are_made_up_for_exactly(name, tmp_path):
    """These answer nothing between tasks, so the run is the one without an absence."""
    lost = losing(lambda call: call.client == 0 and call.now.hook not in ("fit", "round"))
    whole = train_alone(job_of(name, tmp_path / "whole", alpha=100))
    broken = train_alone(job_of(name, tmp_path / "broken", alpha=100), transport=lost)
    assert broken.absences >= 3
    assert broken.model_sha256 == whole.model_sha256


def test_a_site_that_misses_fedweits_end_of_a_task_keeps_that_task():
    lost = losing(lambda c: (c.client, c.now.task) == (0, 1) and c.now.task_is_over)
    played = play("fedweit", lost, setting="task", alpha=100, tasks=4)
    assert played.record.absences == 1
    assert list(played.calls("finish", client=0)[-1].local["past"]) == [0, 1, 2, 3]


def test_scaffolds_control_stays_the_mean_of_the_sites():
    lost = losing(lambda call: (call.client, call.now.round) == (0, 1))
    played = play("scaffold", lost, tasks=1, rounds=3, alpha=100)
    own = [[fit for fit in played.calls("fit", client=k) if fit.round < 2][-1] for k in range(3)]
    mean = sum(fit.local["own_control"]["head.bias"] for fit in own) / 3
    torch.testing.assert_close(played.calls("fit", round=2)[0].shared["control"]["head.bias"], mean)


def test_the_mean_and_the_costs_are_those_of_the_present():
    lost = losing(lambda call: call.client == 2 and call.moment.hook == "fit")
    played = play("fedavg", lost, tasks=1, rounds=1, alpha=100)
    first, second = (fit.answer for fit in played.calls("fit")[-2:])
    for name, mean in played.weights.items():
        total = first.size * first.weights[name] + second.size * second.weights[name]
        torch.testing.assert_close(mean, total / (first.size + second.size))
    model = sum(each.nbytes for each in played.weights.values())
    metrics = played.record.metrics
    assert (metrics.bytes_up, metrics.bytes_down) == (2 * model, 2 * model)
    assert metrics.train_images == first.size + second.size


def test_scores_are_of_the_sites_that_took_part(federation):
    sites = federation()

    def leave_before_the_last_score(site, request, reply):
        if (site, *at(request)) == ("old-town", 1, 1, "fit"):
            sites.grid.offline.add("harbour")
        return reply

    sites.grid.mishap = leave_before_the_last_score
    record = sites.run()
    assert (record.rounds[-1].absent, record.absences) == ({0: "gone"}, 1)
    assert record.test_sizes == [3, 6]
    harbour, north, old_town = record.client_accuracy
    assert harbour is None
    assert record.metrics.accuracy == pytest.approx((3 * north + 6 * old_town) / 9)
    assert "without a site" in render(boards([record]))


def test_a_tasks_end_waits_once_for_a_site_that_is_gone(federation, monkeypatch):
    sites, waits = federation("er-fl"), []

    def leave_before_the_last_score(site, request, reply):
        if (site, *at(request)) == ("old-town", 1, 1, "consolidate"):
            sites.grid.offline.add("harbour")
        return reply

    def come_back(post, clients, seconds):
        waits.append((list(clients), seconds))
        sites.grid.offline.clear()

    sites.grid.mishap = leave_before_the_last_score
    monkeypatch.setattr(Post, "await_online", come_back)
    assert sites.run(patience=7).absences == 0
    assert waits[1:] == [([0], 7)]


@pytest.mark.parametrize(("has_replied", "trained"), [(False, {1, 2}), (True, {0, 1, 2})])
def test_a_site_that_leaves_during_a_call_is_not_waited_for(federation, has_replied, trained):
    sites = federation()

    def leave(site, request, reply):
        if (site, *at(request)) != ("harbour", 1, 1, "fit"):
            return reply
        sites.grid.offline.add("harbour")
        return reply if has_replied else None

    sites.grid.mishap = leave
    last = sites.run().rounds[-1]
    assert (last.absent, set(last.losses)) == ({0: "gone"}, trained)


def test_a_reply_that_arrives_twice_counts_once(federation):
    sites = federation()
    pull = sites.grid.pull_messages
    sites.grid.pull_messages = lambda numbers: 2 * pull(numbers)
    record = sites.run()
    assert (record.status, record.absences) == ("complete", 0)


def test_a_damaged_copy_of_shared_state_is_sent_again(federation, tmp_path):
    sites = federation("lwf-fl")

    def damage(site, request, reply):
        for copy in tmp_path.glob(f"{site}/**/copies/*"):
            copy.write_bytes(b"")
        return reply

    sites.grid.mishap = damage
    assert sites.run().absences == 0


def test_a_late_site_is_left_out_and_rejoins_with_the_state_that_the_server_knows(
    federation, tmp_path
):
    sites, seen = federation("scaffold", rounds=3), {}

    def be_late_once(site, request, reply):
        seen[site, *at(request)] = request.local, Response.of(reply).local
        return None if (site, *at(request)) == ("harbour", 0, 1, "fit") else reply

    sites.grid.mishap = be_late_once
    record = sites.run(timeout=0.5)
    assert [entry.absent for entry in record.rounds] == [{}, {0: "late"}, {}, {}, {}, {}]
    (_, kept), (_, lost), (resumed, _) = (seen["harbour", 0, r, "fit"] for r in range(3))
    assert resumed == kept != lost
    shelved = {file.name for file in (tmp_path / "harbour").glob("**/checkpoint/state/*")}
    last, _ = seen["harbour", 1, 2, "fit"]
    is_shelved = [each["own_control"].digest in shelved for each in (kept, lost, last)]
    assert is_shelved == [False, False, True]
    fits = [each for each in sites.grid.received["old-town"] if b"train_images" in each]
    assert len(fits) == 6  # Taking the round again asked nobody twice.


def test_a_server_that_stops_goes_on_and_gives_the_same_run(federation, museums, tmp_path):
    sites = federation("scaffold")

    def cut_off(site, request, reply):
        if (site, *at(request)) == ("harbour", 0, 1, "consolidate") and not request.made_up_at:
            return None
        if at(request) == (1, 1, "fit"):
            sites.grid.offline.update(sites.grid.configs)
            return None
        return reply

    sites.grid.mishap = cut_off
    assert "No site is left" in sites.run(timeout=0.5).error
    requests = []
    sites.grid.mishap = lambda site, request, reply: requests.append(at(request)) or reply
    sites.grid.offline.clear()
    (pooled,) = fclbench.run(museums / "paintings.toml", "scaffold", out=tmp_path / "o", workers=1)
    assert hashes(sites.run()) == hashes(pooled)
    assert requests[0] == (1, 1, "fit")


def test_a_site_that_lost_its_state_is_left_out_and_told_why(federation, tmp_path, capsys):
    sites = federation("scaffold")

    def wipe(site, request, reply):
        if (site, *at(request)) == ("harbour", 1, 0, "fit"):
            shutil.rmtree(tmp_path / "harbour")
        return reply

    sites.grid.mishap = wipe
    assert sites.run().rounds[-1].absent == {0: "failed"}
    assert "This site's state is missing" in capsys.readouterr().err


def with_weight(change):
    def spoil(update):
        update.weights["head.bias"] = change(update.weights["head.bias"])
        return Packed.of(update).to_bytes()

    return spoil


def with_claimed_size(update):
    """A header that asks for a trillion numbers, over the bytes of one."""
    huge = torch.zeros(1).expand(10**12)
    packed = Packed.of(torch.zeros(1))
    vars(packed)["_header"] = Packed(packed.skeleton, [huge])._header
    return packed.to_bytes()


def packing(change):
    return lambda answer: Packed.of(change(answer)).to_bytes()


def with_extras(update, **changed):
    return replace(update, extras=update.weights | changed)


@pytest.mark.parametrize(
    ("hook", "spoil", "absence"),
    [
        ("fit", with_weight(lambda bias: bias * torch.nan), "not finite"),
        ("fit", with_weight(lambda bias: bias[:1]), "malformed"),
        ("fit", with_weight(lambda bias: bias.double()), "malformed"),
        ("fit", with_weight(lambda bias: bias.tolist()), "malformed"),
        ("fit", packing(lambda u: Update(dict(list(u.weights.items())[1:]), u.size)), "malformed"),
        ("fit", packing(lambda u: replace(u, size=-1)), "malformed"),
        ("fit", packing(lambda u: replace(u, extras={"x": float("inf")})), "not finite"),
        ("fit", packing(lambda u: with_extras(u, **{"head.bias": torch.ones(1)})), "malformed"),
        ("fit", packing(lambda u: u.weights), "malformed"),
        ("fit", lambda _: Packed(["os.system", ["dict", []]], []).to_bytes(), "malformed"),
        ("fit", lambda _: b"\x80\x04no tensors", "malformed"),
        ("fit", with_claimed_size, "malformed"),
        ("<score>", packing(lambda c: replace(c, by_class=c.by_class + 9)), "malformed"),
        ("<score>", packing(lambda _: None), "not finite"),
    ],
)
def test_an_unsound_answer_is_refused_on_arrival(hook, spoil, absence, federation):
    sites = federation(rounds=1, tasks=1)

    def spoiling(site, request, reply):
        if (site, request.moment.hook) != ("harbour", hook) or Response.of(reply).needs:
            return reply
        return Response.of(reply).with_parcels({ANSWER: spoil(parcels_of(reply)[ANSWER].copy(CPU))})

    sites.grid.mishap = spoiling
    record = sites.run()
    assert (record.status, record.rounds[0].absent) == ("complete", {0: absence})


def test_a_site_checks_what_the_server_sends(federation, capsys):
    sites = federation(rounds=1, tasks=1)
    app = sites.grid.app

    def poisoned(message, context):
        if message.metadata.message_type == "train" and context.node_id == 100:
            parcels = parcels_of(message.content)
            parcels["weights"].tensors[0][0] = torch.inf
            content = {name: packed.to_bytes() for name, packed in parcels.items()}
            message.content = Request.of(message.content).with_parcels(content)
        return app(message, context)

    sites.grid.app = poisoned
    assert sites.run().rounds[0].absent == {0: "failed"}
    assert "a tensor is not finite" in capsys.readouterr().err


def test_a_run_in_which_every_site_diverges_has_diverged(federation):
    assert federation(lr=1e20).run().status == "diverged"
