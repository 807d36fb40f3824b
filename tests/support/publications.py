"""Published boards in a temporary folder, in the place of those that come with fclbench."""

import json

from fclbench.results import published
from fclbench.results.store import write_record


def write_plan(folder, boards, **keys):
    def lines(table):
        return [f"{key} = {toml(value)}" for key, value in table.items()]

    def toml(value):
        return f"{{{', '.join(lines(value))}}}" if isinstance(value, dict) else json.dumps(value)

    text = lines({"profile": "quick", "trials": 2, "seeds": [0, 1, 2]} | keys)
    for board in boards:
        text += ["[[boards]]", *lines({"scenario": "digits", "label": "a toy copy"} | board)]
    folder.mkdir(exist_ok=True)
    (folder / "plan.toml").write_text("\n".join(text))
    return published.Publication(folder)


def publish(publication, records):
    """On the plan's first board."""
    for record in records:
        record.metrics.seconds = None
        row = publication.row(publication.plan.boards[0], record.strategy)
        write_record(row / f"seed{record.seed}", record)
