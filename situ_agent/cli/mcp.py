"""`situ mcp`: the tool `ask_about_image`, over standard input and output."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from situ_agent.errors import InputError

if TYPE_CHECKING:
    from situ_agent.situ import Situ


def run(options: Namespace) -> int:
    try:
        from situ_agent.serving.mcp_server import create_server
    except ModuleNotFoundError as error:
        raise InputError(f"situ mcp needs {error.name}: install situ-agent with its [mcp] extra.") from None
    for folder in options.allow_folder:
        if not Path(folder).expanduser().is_dir():
            raise InputError(f"--allow-folder names {folder}, which is not a folder.")

    def make_situ() -> "Situ":
        from situ_agent.cli.building import build_situ

        return build_situ(options, allow_folders=options.allow_folder, allow_hosts=options.allow_host)

    create_server(make_situ).run("stdio")
    return 0
