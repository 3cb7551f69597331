"""Getting a file's bytes from a path or a data URL, and naming content by its hash."""

import base64
import hashlib
import stat
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import unquote

from situ_agent.errors import InputError
from situ_agent.limits import MAX_FILE_BYTES

_TO_STANDARD_ALPHABET = bytes.maketrans(b"-_", b"+/")


def content_key(parts: Iterable[bytes]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:24]


def check_file_bytes(count: int) -> None:
    if count > MAX_FILE_BYTES:
        raise InputError(f"The image file is over the limit of {MAX_FILE_BYTES >> 20} MB.")


def read_path(path: Path) -> bytes:
    try:
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):
            raise InputError(f"{path} is not a file.")
        check_file_bytes(facts.st_size)
        return path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {str(path)[:200]}: {getattr(error, 'strerror', error)}.") from None


def is_data_url(text: str) -> bool:
    return text[:64].lstrip()[:5].lower() == "data:"


def read_data_url(url: str) -> bytes:
    """Takes base64 with or without padding and line breaks, in either alphabet, and percent-encoded."""
    check_file_bytes(len(url) * 3 // 4)
    header, _, payload = url.partition(",")
    try:
        if header.lower().replace(" ", "").endswith(";base64"):
            digits = (
                unquote(payload).encode("ascii").translate(_TO_STANDARD_ALPHABET, b" \t\r\n").rstrip(b"=")
            )
            # Strictly: skipping a stray character, as in f"{base64_bytes}", would shift all that follows.
            return base64.b64decode(digits + b"=" * (-len(digits) % 4), validate=True)
    except ValueError:
        pass
    raise InputError("The data URL does not hold valid base64. Its form is data:image/jpeg;base64,...")
