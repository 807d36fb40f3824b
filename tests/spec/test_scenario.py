import pytest

from fclbench.errors import InputError
from fclbench.spec import plugins
from fclbench.spec.scenario import find_scenario, general
from fclbench.studies.plan import plan

FOLDER = '[data]\nfolder = "images"\n'
MANIFEST = '[data]\nmanifest = "list.csv"\ntask = "style"\nclient = "museum"\n'


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (tmp_path / "mine.toml").write_bytes(text.encode(encoding))
        return str(tmp_path / "mine.toml")

    return write


def resolved(file, profile="quick", **overrides):
    return plan(file, "fedavg", profile, 0, overrides)[0].settings


@pytest.mark.parametrize("name", plugins.names(plugins.SCENARIOS))
def test_built_in_scenarios_get_none_of_a_users_defaults(name):
    scenario = find_scenario(name)
    assert not scenario.is_users
    assert all(scenario.settings(each) == general(each) for each in scenario.profiles.values())


def test_a_users_scenario_trains_on_all_its_images_from_pretrained_weights(write):
    assert find_scenario(write(FOLDER)).is_users
    settings = resolved(write(FOLDER))
    assert (settings.model, settings.pretrained) == ("efficientnet-b0", True)
    assert (settings.max_train, settings.setting) == (None, "class")
    assert resolved(write(MANIFEST)).setting == "domain"


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ({"model": "CNN4"}, (False, 64, 0.001)),
        ({"model": "resnet18"}, (True, 128, 0.0005)),
        ({"pretrained": "false", "optimizer": "sgd"}, (False, 128, 0.03)),
        ({"model": "mlp", "image_size": "8", "lr": "0.5"}, (False, 8, 0.5)),
    ],
)
def test_defaults_follow_the_model_in_a_file_and_on_the_command_line(write, values, expected):
    lines = "".join(f'{key} = "{value}"\n' for key, value in values.items())
    settings = resolved(write(lines + FOLDER))
    assert (settings.pretrained, settings.image_size, settings.lr) == expected
    assert resolved(write(FOLDER), **values) == settings


def test_smoke_is_free_needs_no_weights_and_yields_to_the_files_own(write):
    settings = resolved(write('model = "resnet18"\npretrained = true\n' + FOLDER), "smoke")
    assert (settings.model, settings.pretrained, settings.rounds) == ("cnn4", False, 2)
    assert resolved(write(FOLDER + "[profiles.Smoke]\nrounds = 3"), "smoke").rounds == 3


@pytest.mark.parametrize("key", ["clients", "alpha"])
def test_keys_that_real_clients_would_ignore_are_refused(write, key):
    with pytest.raises(InputError, match=f"{key} would have no effect.*'museum'"):
        resolved(write(MANIFEST), **{key: 3})
    with pytest.raises(InputError, match=f"{key} would have no effect"):
        find_scenario(write(f"{key} = 3\n{MANIFEST}"))


def test_a_file_saved_on_windows_equals_the_clean_one(write, tmp_path):
    clean = find_scenario(write('rounds = 2\n[data]\nfolder = "art/images"\n'))
    assert clean.source.folder == tmp_path / "art/images"
    saved = "Rounds = 2\r\n[Data]\r\nFolder = 'art\\images'\r\n"
    assert find_scenario(write(saved, "utf-8-sig")) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rounds = 2", r"no \[data\] table"),
        (FOLDER + "rounds = 2", r"Move it above the line \[data\]"),
        (FOLDER + 'client = "museum"', "a folder has none"),
        (FOLDER + 'manifest = "list.csv"', "`image_folder`"),
        (FOLDER + 'sheet = "2024"', r"only to data\.manifest"),
        (MANIFEST + 'lable = "genre"', r"Did you mean 'data\.label'"),
        (MANIFEST + 'encoding = "russian"', "name of an encoding"),
        (MANIFEST + 'test_split = "val"', r"needs data\.split"),
        ("[data]\nfolder = images", "not valid TOML"),
    ],
)
def test_a_mistake_is_named_with_its_file(write, text, message):
    with pytest.raises(InputError, match=rf"mine\.toml: .*{message}"):
        find_scenario(write(text))


@pytest.mark.parametrize("path", [r"C:\Users\me\art", r"images\train"])
def test_a_windows_path_that_toml_garbles_is_explained(write, path):
    with pytest.raises(InputError, match="forward slashes"):
        find_scenario(write(f'[data]\nfolder = "{path}"'))


def test_data_in_place_of_a_scenario_file_points_to_new(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "paintings", "digits":
        (tmp_path / name).mkdir()
    with pytest.raises(InputError, match="fclbench new --scenario paintings"):
        find_scenario("paintings")
    assert not find_scenario("digits").is_users
