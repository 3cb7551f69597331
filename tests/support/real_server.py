"""Starts a real vLLM or llama-server on a tiny Qwen2.5-VL, and stops it."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from typing import NamedTuple

import httpx

from tests.support.processes import ROOT, free_port, is_listening, wait_until

TOKEN = 28 * 28
SECONDS_TO_INSTALL_AND_START = 1200


class Setup(NamedTuple):
    """A server's flags, and the least and most pixels that they make it show the model."""

    name: str
    flags: tuple
    min_pixels: int
    max_pixels: int


SETUPS = {
    "vllm": [
        Setup("as-documented", (), 4 * TOKEN, 16384 * TOKEN),
        Setup(
            "resizing",
            (
                "--no-enable-prompt-tokens-details",
                '--mm-processor-kwargs={"min_pixels": 401408, "max_pixels": 1003520}',
            ),
            401408,
            1003520,
        ),
    ],
    "llama-server": [
        Setup("as-documented", (), 8 * TOKEN, 4096 * TOKEN),
        Setup(
            "resizing",
            ("--image-min-tokens", "1024", "--image-max-tokens", "2048"),
            1024 * TOKEN,
            2048 * TOKEN,
        ),
    ],
}


@contextmanager
def serving(server, setup, scratch):
    """Yields the address. The server's output goes to `scratch`/server.log."""
    from tests.support import tiny_qwen

    folder = tiny_qwen.build(scratch / "Qwen2.5-VL-tiny")
    if server == "llama-server":
        from tests.support import tiny_gguf

        tiny_gguf.convert(folder)
    port, log = free_port(), scratch / "server.log"
    command = [ROOT / "scripts" / "serve-tiny", server, folder, str(port), *setup.flags]
    with log.open("w") as output:
        process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)

    def is_healthy():
        return is_listening(port) and httpx.get(f"http://127.0.0.1:{port}/health", timeout=None).is_success

    try:
        wait_until(lambda: process.poll() is not None or is_healthy(), SECONDS_TO_INSTALL_AND_START)
        assert is_healthy(), log.read_text()
        yield f"http://127.0.0.1:{port}/v1"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
