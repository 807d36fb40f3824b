"""How large each form of the Fisher is: `python -m benchmarks.fisher_sizes --data-dir DIR`.

All forms are taken at the same weights: wherever `fedcurv-dr` uploads one in the first task of
`wikiart-eras`, with the published row's settings. Each is summed over weights, clients and rounds.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import fclbench
from fclbench import Client, Update
from fclbench.studies.tuning.store import read_published
from fclbench.toolbox import FisherForm, fisher
from strategies.fedcurv_dr import FedCurvDR

FORMS: dict[str, tuple[FisherForm, bool]] = {
    "exact, reversed logits": ("exact", True),
    "exact, plain logits": ("exact", False),
    "batch, reversed logits": ("batch", True),
}
SCENARIO, ROW = "wikiart-eras", "fedcurv-dr"


class Sizing(FedCurvDR):
    def fit(self, client: Client) -> Update:
        update = super().fit(client)
        for name, (form, is_reversed) in FORMS.items() if update.extras else ():
            importance = fisher(client, form, reverse_logits=is_reversed)
            client.log(name, sum(each.sum().item() for each in importance.values()))
        return update


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.fisher_sizes", description=__doc__)
    parser.add_argument("--data-dir", type=Path, help="holds the published boards' data")
    data_dir = parser.parse_args().data_dir
    (tuned,) = read_published(SCENARIO, ROW).values()
    settings = {key.replace(ROW, "sizing"): value for key, value in tuned.values.items()}
    settings["tasks"] = 1
    with TemporaryDirectory() as out:
        (run,) = fclbench.run(SCENARIO, Sizing, settings=settings, data_dir=data_dir, out=out)
    for name in FORMS:
        sizes = [size or 0 for entry in run.rounds for size in entry.log.get(name, {}).values()]
        print(f"{name}: {sum(sizes):,.0f}")


if __name__ == "__main__":
    main()
