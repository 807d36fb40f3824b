import subprocess

from support.cli import fclbench
from support.records import make_record, write_records

NAMES = ["fedavg", r"a_b&c%d#e$f{g}~h^i\j", "<script>|", "[x]", "*y", "Müller—é"]


def test_the_leaderboard_compiles_with_awkward_names(program, tmp_path):
    pdflatex = program("pdflatex")
    records = [
        make_record(name, seed, scenario=scenario, accuracy=(place + seed / 9) / 10)
        for scenario in ("digits", NAMES[1])
        for place, name in enumerate(NAMES)
        for seed in range(3)
    ]
    records += [make_record("lost", status="diverged"), make_record("own", personal=True)]
    table = fclbench(f"leaderboard {write_records(tmp_path, records)} --format latex").out
    source = rf"\documentclass{{article}}\begin{{document}}{table}\end{{document}}"
    (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
    done = subprocess.run(
        [pdflatex, "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout
    assert (tmp_path / "paper.pdf").read_bytes().startswith(b"%PDF")
