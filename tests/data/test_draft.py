from pathlib import Path

import pytest

from fclbench.data.collection import Collection
from fclbench.data.draft import draft_scenario
from fclbench.errors import InputError
from fclbench.spec.scenario import find_scenario
from fclbench.studies.plan import jobs, plan
from support.paintings import HEADER, MUSEUMS, STYLES, write_classes, write_csv, write_paintings


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def rows(tmp_path):
    return write_paintings(tmp_path / "art")


def job_of(file):
    (contest,) = plan(str(file), "fedavg", "smoke", 0, {})
    return jobs(contest, None, Path("results"), "cpu")[0]


def drafted(rows):
    return draft_scenario(write_csv(Path("art/list.csv"), rows))


@pytest.mark.parametrize("prefix", ["", "images/"])
def test_a_spreadsheet_gives_named_clients_and_tasks(rows, prefix):
    listed = [[n, f"Title {n}", r[0].removeprefix(prefix), *r[1:]] for n, r in enumerate(rows)]
    file = drafted(
        [["Our paintings"], ["No.", "Title", "Scan", "Genre", "Art style", "Museum"], *listed]
    )
    assert file == Path("list.toml")
    job = job_of(file)
    collection = Collection.open(job.data)
    assert (collection.task_names, collection.client_names) == (STYLES, MUSEUMS)
    assert (job.spec.settings.setting, job.spec.settings.clients) == ("domain", 3)


def test_a_moved_collection_keeps_its_run_folder(rows, tmp_path):
    before = job_of(drafted([HEADER, *rows]))
    Path("moved").mkdir()
    for name in "art", "list.toml":
        Path(name).rename(Path("moved", name))
    after = job_of("moved/list.toml")
    assert (after.folder, after.data) == (before.folder, before.data)


def test_split_and_group_columns_are_found(rows):
    parts = ["train", "train", "train", "val", "test"]
    listed = [[*row, parts[n % 5], f"o{n // 2}"] for n, row in enumerate(rows)]
    source = find_scenario(str(drafted([[*HEADER, "use", "Object ID"], *listed]))).source
    assert (source.split, source.test_split, source.group) == ("use", "test", "Object ID")


def test_users_text_stays_text_and_a_tiny_task_is_left_out(rows):
    odd = 'x" \\ \x7f\x1b[31m 🎨 # [data]'
    listed = [[file, f"{genre}\n{odd}", style + odd, museum] for file, genre, style, museum in rows]
    listed[0][2] = "rare"
    file = drafted([["file", odd, "style", "museum"], *listed])
    assert "\x1b" not in file.read_text(encoding="utf-8")
    assert Collection.open(job_of(file).data).task_names == [style + odd for style in STYLES]


@pytest.mark.parametrize(("sizes", "tasks"), [([5] * 6, 3), ([5, 5], 2), ([5, 5, 1], 1)])
def test_a_folder_gives_as_many_tasks_as_can_be_tested(sizes, tasks):
    folder = write_classes(Path("my art"), {f"c{label}": size for label, size in enumerate(sizes)})
    assert job_of(draft_scenario(folder)).spec.settings.tasks == tasks


def test_no_file_is_overwritten(rows):
    Path("list.toml").write_text("mine")
    with pytest.raises(InputError, match="exists already"):
        drafted([HEADER, *rows])
    assert Path("list.toml").read_text() == "mine"


@pytest.mark.parametrize(("kept", "message"), [(slice(1), "like classes"), (slice(1, 4), "paths")])
def test_a_manifest_without_classes_or_paths_is_refused(rows, kept, message):
    with pytest.raises(InputError, match=message):
        drafted([row[kept] for row in [HEADER, *rows]])
    assert not Path("list.toml").exists()


@pytest.mark.parametrize("name", ["mine.toml", "painting.JPG"])
def test_a_scenario_file_or_an_image_is_not_read_as_a_table(rows, name):
    Path(name).touch()
    with pytest.raises(InputError, match="is no collection"):
        draft_scenario(Path(name))
