"""`alzray init`: a folder to work in, with the sweeps, the analysis scripts and the cluster files."""

from pathlib import Path

from alzray.errors import InputError
from alzray.files import write_whole

PACKAGE = Path(__file__).parents[1]
PATTERNS = ("sweeps/*.yaml", "analysis/*.py", "analysis/*.yaml", "cluster*.yaml", "sweep.sbatch")


def write_project(folder: Path) -> tuple[list[str], list[str]]:
    """Copies the files that the folder lacks. Returns their names, and those of the files that it had."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder.")
    # A wheel carries these files inside the package; a checkout has them at its root.
    shipped = PACKAGE / "project"
    if not shipped.is_dir():
        shipped = PACKAGE.parent
    sources = {str(file.relative_to(shipped)): file for pattern in PATTERNS for file in sorted(shipped.glob(pattern))}
    sources["sweeps/starter.yaml"] = PACKAGE / "templates" / "starter.yaml"
    sources["cohort.yaml"] = PACKAGE / "templates" / "cohort.yaml"
    kept = [name for name in sources if (folder / name).exists()]
    written = [name for name in sources if name not in kept]
    for name in written:
        write_whole(folder / name, sources[name].read_bytes())
    return written, kept
