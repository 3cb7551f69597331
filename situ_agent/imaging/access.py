"""Which paths and web addresses may be opened when they come from a message, a tool call or a graph input."""

import asyncio
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx

from situ_agent.errors import InputError
from situ_agent.imaging.files import is_data_url
from situ_agent.imaging.photo import ImageInput, Photo
from situ_agent.limits import MAX_FETCH_BYTES, MAX_FETCH_SECONDS, MAX_REDIRECTS


class Access:
    """Nothing is allowed unless named. A host is `name` (its usual port) or `name:port`."""

    def __init__(self, folders: Iterable[str | os.PathLike[str]] = (), hosts: Iterable[str] = ()) -> None:
        # A lone string would be read as its letters, and "/" is one of them.
        folders = [folders] if isinstance(folders, str | os.PathLike) else folders
        hosts = [hosts] if isinstance(hosts, str) else hosts
        self.folders = [Path(folder).expanduser().resolve() for folder in folders]
        self.hosts = {host.lower() for host in hosts}

    async def open(self, image: ImageInput, page: int | None = None) -> Photo:
        """As `Photo.open`, but a path or a web address must be allowed."""
        if isinstance(image, str) and image[:8].lower().startswith(("http://", "https://")):
            image = await self._fetch(image)
        return await asyncio.to_thread(self._open_locally, image, page)

    def _open_locally(self, image: ImageInput, page: int | None) -> Photo:
        if isinstance(image, os.PathLike) or (isinstance(image, str) and not is_data_url(image)):
            image = self._allowed_path(os.fspath(image))
        return Photo.open(image, page)

    def _allowed_path(self, name: str) -> Path:
        refusal = InputError(
            "The image is a file path outside the allowed folders. Send the image itself as a data URL, "
            "or allow its folder with allow_folders= or --allow-folder."
        )
        with suppress(OSError, ValueError, RuntimeError):
            if self.folders and len(name) < 4096:
                path = Path(url2pathname(urlsplit(name).path) if name.startswith("file:") else name).resolve()
                if any(path.is_relative_to(folder) for folder in self.folders):
                    return path
        raise refusal

    def _check_host(self, url: httpx.URL) -> None:
        host = url.netloc.decode()
        usual_port = {"http": 80, "https": 443}.get(url.scheme)
        if not usual_port or self.hosts.isdisjoint((host, f"{host}:{usual_port}")):
            raise InputError(
                f"The image is a URL on {host}, which is not an allowed host. Send the image itself as a "
                "data URL, or allow the host with allow_hosts= or --allow-host."
            )

    async def _fetch(self, address: str) -> bytes:
        try:
            url = httpx.URL(address)
            self._check_host(url)
            client = await asyncio.to_thread(httpx.AsyncClient, timeout=None)
            async with asyncio.timeout(MAX_FETCH_SECONDS), client:
                return await self._follow(client, url)
        except TimeoutError:
            raise InputError(f"Fetching the image took over {MAX_FETCH_SECONDS} s.") from None
        except httpx.HTTPStatusError as error:
            raise InputError(f"Fetching the image gave HTTP {error.response.status_code}.") from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise InputError(f"The image could not be fetched ({type(error).__name__}).") from None

    async def _follow(self, client: httpx.AsyncClient, url: httpx.URL) -> bytes:
        for _ in range(MAX_REDIRECTS + 1):
            async with client.stream("GET", url, headers={"Accept-Encoding": "identity"}) as response:
                if response.next_request:
                    url = response.next_request.url
                    self._check_host(url)
                    continue
                response.raise_for_status()
                body = bytearray()
                # Raw, so that a compressed body cannot grow past the limit.
                async for chunk in response.aiter_raw():
                    body += chunk
                    if len(body) > MAX_FETCH_BYTES:
                        raise InputError(
                            f"The image at that URL is over the limit of {MAX_FETCH_BYTES >> 20} MB."
                        )
                return bytes(body)
        raise InputError(f"The image URL redirects more than {MAX_REDIRECTS} times.")
