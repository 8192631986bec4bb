"""An experiment whose speeds are read from files, so that comparisons have known answers."""

EXPERIMENT = """
[[experiment]]
name = "stated"
timer = "self"
matrix.speed = ["steady", "changing"]
command = "bash report.sh {speed}"
env.MODE = "steady"
"""
REPORT = """echo >>ran
echo "{\\"bytes\\": 4096, \\"ns\\": $(<"$1")}" >&"$BYTELAB_REPORT_FD"
"""


def write_project(folder, changing_ns=1000):
    folder.mkdir(exist_ok=True)
    (folder / "stated.toml").write_text(EXPERIMENT)
    (folder / "report.sh").write_text(REPORT)
    (folder / "steady").write_text("1000")
    (folder / "changing").write_text(str(changing_ns))
    return folder / "stated.toml"


def row(output, cell):
    return next(line for line in output.splitlines() if cell in line and "GiB/s" in line)
