"""A deployment's ServerApp. It sees counts and tensors, and no image."""

import time
from contextlib import suppress
from pathlib import Path

from flwr.app import Context, MessageType, RecordDict
from flwr.serverapp import Grid
from pydantic import ValidationError

from fclbench.backends.attempt import attempt
from fclbench.backends.flower.post import Post, UnansweredError
from fclbench.backends.flower.sites import SiteTransport
from fclbench.backends.flower.wire import Envelope, Response
from fclbench.backends.machine import choose_device
from fclbench.data.table import fold
from fclbench.engine.job import Job
from fclbench.engine.loop import Grant, serve
from fclbench.errors import InputError
from fclbench.files import require_writable
from fclbench.measure.energy import Charge, EnergySplit, modelled
from fclbench.measure.meter import Hardware, detect
from fclbench.models.registry import fetch_weights
from fclbench.results.record import Record
from fclbench.spec.values import checked
from fclbench.studies.deployment.agreement import Agreement
from fclbench.studies.deployment.config import RunConfig
from fclbench.studies.deployment.enrolment import Enrolment, Terms, take_census
from fclbench.terminal import say
from fclbench.text import printable


def federate(app: Path, grid: Grid, context: Context) -> tuple[Record, Path]:
    """Run the app's federation, from where it last stopped. Gives the record and its folder."""
    agreement, config = Agreement.read(app), checked(RunConfig, context.run_config)
    strategy, device = agreement.load_strategy(app), choose_device(config.device)
    out = Path(config.out).expanduser().absolute()
    require_writable(out, "Name another in --run-config out=….")
    fetch_weights(agreement.settings)

    post = Post(grid, lambda: _online(grid, agreement.sites), config.timeout)
    sites = _enrol(post, agreement)
    census = take_census(agreement, sites)
    spec = agreement.spec(strategy, config.seed, census.data.fingerprint, device)
    for name, site in zip(agreement.sites, sites, strict=True):
        if site.code != (spec.strategy_digest, spec.engine_digest):
            raise InputError(
                f"{printable(name)} has another version of fclbench, the strategy or the model "
                "than the server. Install the same everywhere."
            )
        sizes = ", ".join(f"{size:,}" for size in site.train_sizes)
        say(f"{printable(name)} has {sizes} training images, task by task.")
    folder = spec.folder(out)
    job = Job(spec, strategy, out, folder, device, True, backend="flower", sites=census)
    terms = Terms(
        seed=spec.seed,
        fingerprint=spec.data_fingerprint,
        own=[site.fingerprint for site in sites],
        classes=[occurs.nonzero()[0].tolist() for occurs in census.classes],
    )
    transport = SiteTransport(job, post, terms.model_dump_json(), agreement.sites, config.patience)
    accounts = _Accounts(job, transport, [site.hardware for site in sites])
    with accounts.split.polling():
        return attempt(job, accounts, True, lambda *_: serve(job, transport, accounts)), folder


def _online(grid: Grid, sites: list[str]) -> dict[int, int]:
    """A site is the name under which its key was registered, so none can pass for another."""
    place_of = {fold(name): place for place, name in enumerate(sites)}
    nodes = sorted(grid.get_nodes(), key=lambda node: node.registered_at)
    return {place_of[fold(n.name)]: n.node_id for n in nodes if fold(n.name) in place_of}


def _enrol(post: Post, agreement: Agreement) -> list[Enrolment]:
    """The run cannot begin before it knows how much data each site has."""
    names, everyone = agreement.sites, range(len(agreement.sites))
    enrolled: dict[int, Enrolment] = {}
    while missing := [client for client in everyone if client not in enrolled]:
        say(printable(f"Waiting for {', '.join(names[client] for client in missing)}."))
        post.await_online(missing, seconds=60)
        query = Envelope().with_parcels()
        outcomes = post.exchange(MessageType.QUERY, dict.fromkeys(missing, query))
        for client, outcome in outcomes.items():
            if not (isinstance(outcome, UnansweredError) and outcome.absence in ("gone", "late")):
                enrolled[client] = _enrolment(names[client], outcome, agreement)
    return [enrolled[client] for client in everyone]


def _enrolment(name: str, outcome: RecordDict | UnansweredError, agreement: Agreement) -> Enrolment:
    cause = str(outcome) if isinstance(outcome, UnansweredError) else "its answer is malformed."
    if isinstance(outcome, RecordDict):
        with suppress(ValidationError, KeyError):
            if (enrolment := Enrolment.of(outcome)).fits(agreement):
                return enrolment
        with suppress(ValidationError, KeyError):
            cause = Response.of(outcome).failure or cause
    raise InputError(printable(f"{name} cannot take part: {cause}"))


class _Accounts:
    """Adds the energy that each site found on its own hardware to the server's."""

    def __init__(self, job: Job, transport: SiteTransport, sites: list[Hardware]) -> None:
        self._own, meter = detect(job.device)
        everyone = [self._own, *sites]
        self.hardware = Hardware(
            name=" + ".join(each.name for each in everyone),
            joules_per_cpu_second=None,
            co2_kg_per_kwh=self._own.co2_kg_per_kwh,
            is_metered=all(each.is_metered for each in everyone),
        )
        self.split, self._job, self._transport = EnergySplit(meter), job, transport
        self._began = 0.0

    def check_in(self, rounds_done: int, is_learning: bool) -> Grant:
        charge = self.split.switch("server", workers=1, is_learning=is_learning)
        busy = time.process_time() - self._transport.carrying_seconds
        if is_learning:
            say(f"Round {rounds_done + 1} of {self._job.last_round}")
            self._began = busy
        else:
            charge += self._transport.charge + modelled(self._own, busy - self._began)
            self._transport.charge = Charge()
        return Grant(1, charge)
