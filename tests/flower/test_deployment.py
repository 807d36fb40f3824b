"""Sites with their own data, and a server with none."""

import shutil

import pytest
from flwr.cli.build import build_fab_from_disk
from flwr.cli.config_utils import load_and_validate
from flwr.cli.install import install_from_fab

import fclbench
from fclbench import InputError
from fclbench.data.collection import Collection
from support import cli
from support.grids import deployed, run_app
from support.paintings import write_classes
from support.repeats import outcome
from support.sites import GENRES, SCENARIO, SITES

OWN = """\
from fclbench import Strategy
from scales import HALF


class Halved(Strategy):
    def loss(self, client, batch):
        return HALF * super().loss(client, batch)
"""


@pytest.mark.parametrize("strategy", ["scaffold", "ewc-fl", "fot"])
def test_sites_give_the_run_that_their_pooled_data_would(strategy, federation, museums, tmp_path):
    (pooled,) = fclbench.run(museums / "paintings.toml", strategy, out=tmp_path / "o", workers=1)
    record = federation(strategy).run()
    assert outcome(record) | {"data": 0} == outcome(pooled) | {"data": 0, "partition": []}
    unlike = {"name", "fingerprint"}
    assert record.data.model_dump(exclude=unlike) == pooled.data.model_dump(exclude=unlike)
    assert (record.absences, record.environment.backend) == (0, "flower")
    assert list(fclbench.leaderboard(tmp_path / "server").accuracy) == [pooled.metrics.accuracy]


def test_the_server_opens_no_image_and_none_travels(federation, monkeypatch):
    sites, opened, inside = federation("er-fl"), [], []
    open_collection, app = Collection.open, sites.grid.app

    def at_a_site(message, context):
        inside.append(True)
        reply = app(message, context)
        inside.clear()
        return reply

    def noting(folder):
        assert inside
        opened.append(open_collection(folder))
        return opened[-1]

    sites.grid.app = at_a_site
    monkeypatch.setattr(Collection, "open", noting)
    assert sites.run().metrics.stored_images == 6
    uploads = b"".join(each for site in SITES for each in sites.grid.received[site])
    images = {image.tobytes() for own in opened for image in own.pixels}
    assert len(images) == 12 + 12 + 30
    assert not [image for image in images if image in uploads]
    assert not [name for name in (*GENRES, "Baroque", ".png") if name.encode() in uploads]


def test_energy_is_the_sum_of_all_parties(federation):
    record = federation().run()
    parties = record.energy.hardware.split(" + ")
    assert len(parties) == 4
    if record.energy.source == "modelled":
        from fclbench.measure.meter import detect

        joules = record.energy.learning_cpu_seconds * detect("cpu")[0].joules_per_cpu_second
        assert record.metrics.kwh * 3.6e6 >= 0.9 * joules


def test_the_server_and_every_site_get_the_model(federation, museums, tmp_path):
    federation("ridge").run()
    images = museums / "old-town"
    labelled = [fclbench.predict(tmp_path / party, images) for party in ("server", *SITES)]
    assert all(each.equals(labelled[0]) for each in labelled)
    assert set(labelled[0].label) == set(GENRES)


def test_personal_models_stay_on_their_sites(federation, museums, tmp_path):
    assert federation("solo").run().personal
    with pytest.raises(InputError, match="no trained model"):
        fclbench.predict(tmp_path / "server", museums / "north")
    assert len(fclbench.predict(tmp_path / "north", museums / "north", client="north")) == 12


def test_a_strategy_in_a_file_travels_in_flowers_bundle(federation, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "halved.py").write_text(OWN)
    (tmp_path / "code" / "scales.py").write_text("HALF = 0.5\n")
    sites = federation(tmp_path / "code" / "halved.py")
    load_and_validate(sites.app / "pyproject.toml")
    app = install_from_fab(build_fab_from_disk(sites.app), tmp_path / "flwr", skip_prompt=True)
    assert {file.name for file in (app / "code").iterdir()} == {"halved.py", "scales.py"}


def test_a_site_may_name_a_folder_or_columns_of_its_own(federation, museums, tmp_path):
    (tmp_path / "plain.toml").write_text(
        'model = "mlp"\nimage_size = 8\ntasks = 2\nrounds = 1\n'
        '[data]\nfolder = "nowhere"\nexclude = ["still life"]'
    )
    manifest = (museums / "north" / "collection.csv").as_posix()
    (tmp_path / "north.toml").write_text(
        f'[data]\nmanifest = "{manifest}"\nimage = "file"\nlabel = "genre"\nsplit = "part"'
    )
    data = {
        "harbour": write_classes(tmp_path / "a", {"Portrait": 5}),
        "north": tmp_path / "north.toml",
        "old-town": write_classes(tmp_path / "b", {"landscape": 10, "still life": 5}, seed=1),
    }
    classes = ["portrait", "landscape"]
    record = federation(scenario=tmp_path / "plain.toml", data=data, classes=classes).run()
    assert record.data.task_names == classes
    assert record.data.client_sizes == [[4, 3, 0], [0, 3, 8]]


def test_a_sites_bad_input_is_told_to_the_site_alone(federation, capsys):
    with pytest.raises(InputError, match="harbour cannot take part: InputError") as refusal:
        federation(classes=["landscape", "portrait"]).run()
    assert "still life" not in str(refusal.value)
    assert "Unknown label 'still life'" in capsys.readouterr().err


def test_a_site_is_told_what_it_leaves_out_and_what_is_wrong(federation, museums, tmp_path, capsys):
    own = shutil.copytree(museums / "north", tmp_path / "own") / "collection.csv"
    header, first, second, *rest = own.read_text().splitlines()
    shutil.copy(own.with_name(first.split(",")[0]), own.with_name(second.split(",")[0]))
    own.write_text(
        "\n".join([header, first, second, *rest]).removesuffix("Cubism,train") + "Cubsim,train"
    )
    federation(data={"north": own}).run()
    said = capsys.readouterr().err
    assert "Leaving out 1 images of 'Cubsim'" in said
    assert "Identical images in both the training and the test split" in said
    assert "north has 0, 8 training images" in said


def test_a_task_that_no_site_has_is_refused(federation, tmp_path):
    (tmp_path / "more.toml").write_text(SCENARIO.replace('"Cubism"', '"Cubism", "Dada"'))
    with pytest.raises(InputError, match="0 training and 0 test images of the task Dada"):
        federation(scenario=tmp_path / "more.toml").run()


def test_a_site_with_other_code_is_refused(federation, tmp_path):
    (tmp_path / "halved.py").write_text(OWN.replace("from scales import HALF", "HALF = 0.5"))
    sites = federation(tmp_path / "halved.py")
    other = shutil.copytree(sites.app, tmp_path / "other")
    (other / "code" / "halved.py").write_text(OWN.replace("from scales import HALF", "HALF = 2"))
    with pytest.raises(InputError, match="harbour has another version"):
        run_app(sites.app, deployed(other, sites.grid.configs), tmp_path / "server")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--sites a,A --classes x,y", "hold 'a' twice"),
        ("--sites , --classes x,y", "Name the sites"),
        ("--sites a --classes x,y --scenario digits --set clients=4", "the sites are the clients"),
        ("--sites a --classes x,y --set tasks=3", "Set tasks to at most 2"),
        ("--sites a --classes x,y --strategy core", "one strategy on one scenario"),
        ("--sites a --classes x,y --strategy fedweit", "fedweit cannot run"),
        ("--sites a --classes x,y --scenario unordered.toml", "in data.order"),
    ],
)
def test_the_command_refuses_bad_input_and_writes_nothing(options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "paintings.toml").write_text(SCENARIO)
    (tmp_path / "unordered.toml").write_text(SCENARIO.partition("order")[0])
    done = cli.fclbench(f"deploy app --scenario paintings.toml --strategy fedavg {options}")
    assert (done.code, cause in done.err) == (2, True), done.err
    assert not (tmp_path / "app").exists()


def test_names_stay_text(tmp_path, monkeypatch):
    from fclbench.studies.deployment.agreement import Agreement

    monkeypatch.chdir(tmp_path)
    (tmp_path / "paintings.toml").write_text(SCENARIO)
    names = """--sites '"Tate, Britain", Städel' --classes 007 --classes 'a"b, {x}'"""
    line = f"deploy app --scenario paintings.toml --strategy fedavg {names}"
    assert cli.fclbench(line).code == 0
    agreed = Agreement.read(tmp_path / "app")
    assert (agreed.sites, agreed.classes) == (["Tate, Britain", "Städel"], ["007", 'a"b', "{x}"])
    assert "exists already" in cli.fclbench(line).err
