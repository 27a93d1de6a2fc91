"""Detect XML files, and locate the companion files of a model."""

from pathlib import Path

MARKS_SUFFIX = ".marks.toml"
ZIP_MAGIC = b"PK\x03\x04"

_BOM_AND_WHITESPACE_BYTES = b"\xef\xbb\xbf\xff\xfe\x00 \t\r\n"


def is_xml(path: Path) -> bool:
    """Return whether `path` is a regular file that starts as XML, in any encoding, or as ZIP."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(1024)
    return head.startswith(ZIP_MAGIC) or head.lstrip(_BOM_AND_WHITESPACE_BYTES).startswith(b"<")


def get_marks_path(model_path: Path) -> Path:
    """Return the path of the marks file for `model_path`, whether or not it exists."""
    return model_path.with_suffix(MARKS_SUFFIX)


def list_ocl_paths(model_path: Path) -> list[Path]:
    """Return the possible paths of the Complete OCL document. Eclipse uses `model.ecore.ocl`."""
    return [model_path.with_suffix(".ocl"), model_path.with_name(f"{model_path.name}.ocl")]
