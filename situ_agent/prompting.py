"""The prompts, one text file each."""

from pathlib import Path

_PACKAGE = Path(__file__).parent
# A wheel carries the folder inside the package; a checkout has it at the top.
_FOLDER = _PACKAGE / "prompts" if (_PACKAGE / "prompts").is_dir() else _PACKAGE.parent / "prompts"
_TEMPLATES = {file.stem: file.read_text(encoding="utf-8").strip() for file in _FOLDER.glob("*.txt")}


def prompt(template: str, /, **fields: str) -> str:
    """Fill a template. Braces in the fields stay as they are."""
    return _TEMPLATES[template].format(**fields).strip()
