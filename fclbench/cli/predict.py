"""`fclbench predict`"""

from pathlib import Path
from typing import Annotated

import typer

from fclbench.cli.options import Client, OwnPredict, Run, Task
from fclbench.errors import InputError


def predict(
    run: Run,
    images: Annotated[list[Path], typer.Argument(help="Image files, or folders of them.")],
    out: Annotated[
        Path | None, typer.Option(metavar="FILE.csv", help="Write here, in place of printing.")
    ] = None,
    task: Task = None,
    client: Client = None,
    strategy: OwnPredict = None,
) -> None:
    """Label images with a run's trained model, as CSV."""
    from fclbench.files import atomically, require_writable
    from fclbench.studies.predict import predict as label
    from fclbench.text import for_spreadsheet

    if out is not None:
        if out.suffix.lower() != ".csv":
            raise InputError(f"The labels are written as CSV, so end --out in .csv, not {out}.")
        if out.exists():
            raise InputError(f"{out} exists already. Choose another --out, or move it away.")
        require_writable(out.parent, "Choose another --out.")
    table = label(run, images, task=task, client=client, strategy=strategy)
    table[["file", "label"]] = table[["file", "label"]].map(for_spreadsheet)
    text = table.to_csv(index=False, float_format="%.4f", lineterminator="\n")
    if out is None:
        print(text, end="")
    else:
        with atomically(out) as draft:
            draft.write_text(text, encoding="utf-8-sig")  # Without the mark, Excel garbles accents.
