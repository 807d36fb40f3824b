from types import SimpleNamespace

import pytest

import fclbench
from support.grids import deployed, run_app
from support.sites import GENRES, SITES, write_sites


@pytest.fixture(scope="session")
def museums(tmp_path_factory):
    return write_sites(tmp_path_factory.mktemp("museums"))


@pytest.fixture
def federation(museums, tmp_path):
    """Writes an app for the three sites, and gives a grid with a node for each."""

    def start(strategy="fedavg", scenario=None, data=None, classes=GENRES, **settings):
        app = tmp_path / "app"
        scenario = scenario or museums / "paintings.toml"
        fclbench.deploy(app, scenario, strategy, sites=SITES, classes=classes, settings=settings)
        own = {site: museums / site / "collection.csv" for site in SITES} | (data or {})
        configs = {site: {"data": str(own[site]), "out": str(tmp_path / site)} for site in SITES}
        grid = deployed(app, configs)

        def run(**config):
            return run_app(app, grid, tmp_path / "server", **config)[0]

        return SimpleNamespace(app=app, grid=grid, run=run)

    return start
