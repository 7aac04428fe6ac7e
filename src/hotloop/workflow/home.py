"""Where the workflow's own files are."""

from pathlib import Path


def workflow_folder() -> Path:
    """That of the Snakefile: in the wheel, or else the checkout of an editable install."""
    package = Path(__file__).resolve().parent.parent
    return package / "packaged" if (package / "packaged").is_dir() else package.parent.parent


def reference_tables() -> list[str]:
    return sorted(map(str, (workflow_folder() / "results" / "reference").glob("*.csv")))
