"""Three sites with paintings of their own, and the scenario that they agree on."""

from itertools import product

from support.hub import picture
from support.paintings import write_csv

SITES = ["harbour", "north", "old-town"]
GENRES = ["landscape", "portrait", "still life"]
STYLES = ["Baroque", "Cubism"]
SCENARIO = """\
model = "mlp"
image_size = 8
optimizer = "sgd"
rounds = 2
batch_size = 4
memory = 6

[data]
manifest = "pooled.csv"
image = "file"
label = "genre"
task = "style"
split = "part"
client = "museum"
order = ["Baroque", "Cubism"]
"""


def write_sites(folder):
    """Each site gets a folder with a manifest. `pooled.csv` lists all, for a run on one machine.

    The first site has no landscape and the second no Baroque, so each numbers them differently.
    """
    header, pooled = ["file", "genre", "style", "part", "museum"], []
    for place, site in enumerate(SITES):
        (folder / site).mkdir(parents=True)
        rows = []
        for number, (genre, style, copy) in enumerate(product(GENRES, STYLES, range(3 + place))):
            if (place, genre) != (0, "landscape") and (place, style) != (1, "Baroque"):
                image = picture(GENRES.index(genre), 1_000 * place + number, side=8)
                (folder / site / f"{number}.png").write_bytes(image)
                rows.append([f"{number}.png", genre, style, "train" if copy else "test"])
        write_csv(folder / site / "collection.csv", [header[:-1], *rows])
        pooled += [[f"{site}/{file}", *rest, site] for file, *rest in rows]
    write_csv(folder / "pooled.csv", [header, *pooled])
    (folder / "paintings.toml").write_text(SCENARIO)
    return folder
