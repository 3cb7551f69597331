"""A loopback server that speaks vLLM's chat API, with the limits and faults that real ones have."""

import base64
import hashlib
import json
import math
import re
import select
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import eyes


class Loopback:
    """Serves `respond(handler, body)` on a free port of 127.0.0.1 while it is entered."""

    port = 0

    def __enter__(self):
        respond = self.respond

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                try:
                    respond(self, self.rfile.read(int(self.headers.get("Content-Length") or 0)))
                except OSError:
                    self.close_connection = True

            do_GET = do_POST = do_PATCH = serve

            def send(self, status, payload, **headers):
                body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
                self.send_response(status)
                for name, value in {
                    "Content-Type": "application/json",
                    "Content-Length": len(body),
                    **headers,
                }.items():
                    self.send_header(name.replace("_", "-"), str(value))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *args):
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 512

            def handle_error(self, request, client_address):
                if self.socket.fileno() < 0 or isinstance(sys.exception(), ConnectionError):
                    return
                super().handle_error(request, client_address)

        self._server = Server(("127.0.0.1", self.port), Handler)
        self.port = self._server.server_port
        self.origin = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *args):
        self._server.shutdown()
        self._server.server_close()


def resized(size, min_pixels, max_pixels, patch=28):
    """The size at which a Qwen server with these limits shows an image to its model."""
    if math.prod(size) >= min_pixels:
        return eyes.qwen_size(*size, max_pixels, patch)
    growth = math.sqrt(min_pixels / math.prod(size))
    return tuple(math.ceil(side * growth / patch) * patch for side in size)


class Refusal(Exception):
    """An HTTP error to send. Status 0 drops the connection."""

    def __init__(self, status, message="refused"):
        self.status, self.message = status, message


@dataclass
class Seen:
    body: dict
    headers: dict
    kind: str
    text: str
    jpegs: list
    sizes: list
    frames: list
    markers: dict
    started: float
    ended: float | None = None
    abandoned: bool = False
    client_port: int = 0


@dataclass
class FakeVllm(Loopback):
    root: str = "Qwen/Qwen2.5-VL-7B-Instruct"
    convention: str = "pixels"
    patch: int = 28
    max_pixels: int = 16384 * 28 * 28
    min_pixels: int = 0
    owned_by: str = "vllm"
    alias: str = "served"
    reports_usage: bool = True
    added_tokens: int = 0
    """Counted in every prompt, as for a gateway's own system message."""
    max_model_len: int = 32768
    states_context: bool = True
    max_images: int = 8
    max_logprobs: int = 20
    gives_logprobs: bool = True
    itemises_tokens: bool = False
    samples: str = "honours"
    prefix: str = "honours"
    refuses: tuple = ()
    """Parameters that get a 400."""
    api_key: str | None = None
    delay: float | Callable = 0.0
    script: Callable = lambda seen: None
    """May return text or tokens in place of the model's own reply, or raise a Refusal."""
    rewrite: Callable = lambda reply: reply
    """Turns the finished reply into the JSON or bytes that are sent."""
    port: int = 0
    keeps_requests: bool = True
    requests: list = field(default_factory=list)
    paths: list = field(default_factory=list)
    prefix_path: str = ""
    """What comes before /v1."""

    @property
    def url(self):
        return f"{self.origin}{self.prefix_path}/v1"

    def of_kind(self, kind):
        return [seen for seen in self.requests if seen.kind == kind]

    def distinct_image_tokens(self):
        frames = {
            hashlib.sha1(jpeg).digest(): frame
            for seen in self.requests
            for jpeg, frame in zip(seen.jpegs, seen.frames, strict=True)
        }
        return sum(math.prod(frame) // self.patch**2 for frame in frames.values())

    def most_in_flight(self):
        return max(sum(o.started <= seen.started < o.ended for o in self.requests) for seen in self.requests)

    def rounds(self):
        """The longest chain of requests in which each began after the last had ended."""
        depth = {}
        for seen in sorted(self.requests, key=lambda seen: seen.started):
            earlier = (depth[id(other)] for other in self.requests if other.ended < seen.started)
            depth[id(seen)] = 1 + max(earlier, default=0)
        return max(depth.values())

    def respond(self, handler, raw):
        if self.keeps_requests:
            self.paths.append(handler.path)
        path = handler.path.partition("?")[0].removeprefix(self.prefix_path)
        try:
            if self.api_key and handler.headers.get("Authorization") != f"Bearer {self.api_key}":
                raise Refusal(401, f"Bad key: {handler.headers.get('Authorization')}")
            if path == "/v1/models":
                context = {"max_model_len": self.max_model_len} if self.states_context else {}
                model = {"id": self.alias, "owned_by": self.owned_by, "root": self.root, **context}
                handler.send(200, {"object": "list", "data": [model]})
            elif path == "/v1/chat/completions":
                handler.send(200, self.rewrite(self._chat(handler, json.loads(raw))))
            elif path == "/health":
                handler.send(200, {})
            else:
                raise Refusal(404, "Not Found")
        except Refusal as refusal:
            if refusal.status:
                handler.send(refusal.status, {"error": {"message": refusal.message, "code": refusal.status}})
            else:
                handler.close_connection = True

    def _chat(self, handler, body):
        started = time.monotonic()
        blocks = [message for message in body["messages"] if message["role"] == "user"][-1]["content"]
        text = "".join(block.get("text", "") for block in blocks)
        jpegs = [
            base64.b64decode(b["image_url"]["url"].partition(",")[2]) for b in blocks if "image_url" in b
        ]
        looks = [eyes.look(jpeg) for jpeg in jpegs]
        sizes = [size for size, _ in looks]
        frames = [resized(size, self.min_pixels, self.max_pixels, self.patch) for size in sizes]
        markers = looks[-1][1] if looks else {}
        kind = eyes.kind_of(text, bool(jpegs), body)
        headers = {name.lower(): value for name, value in handler.headers.items()}
        seen = Seen(body, headers, kind, text, jpegs, sizes, frames, markers, started)
        seen.client_port = handler.client_address[1]
        if self.keeps_requests:
            self.requests.append(seen)
        try:
            delay = (self.delay(seen) if callable(self.delay) else self.delay) - (time.monotonic() - started)
            if delay > 0 and select.select([handler.connection], [], [], delay)[0]:
                seen.abandoned = True
                raise Refusal(0)
            return self._complete(seen)
        finally:
            seen.ended = time.monotonic()

    def _check(self, seen, prompt_tokens):
        body = seen.body
        refusals = [
            *(
                (name in body, 400, f"Unrecognized request argument supplied: {name}")
                for name in self.refuses
            ),
            (body["model"] != self.alias, 404, f"The model `{body['model']}` does not exist."),
            (
                len(seen.jpegs) > self.max_images,
                400,
                f"At most {self.max_images} image(s) may be provided in one prompt.",
            ),
            (
                body.get("n", 1) > 1 and body.get("temperature") == 0,
                400,
                "n must be 1 when using greedy sampling.",
            ),
            (body.get("n", 1) > 1 and self.samples == "refuses", 400, "n must be between 1 and 1"),
            (
                "continue_final_message" in body and self.prefix == "refuses",
                400,
                "Unknown: continue_final_message",
            ),
            (
                any(max(size) > 200 * min(size) for size in seen.sizes),
                400,
                "aspect ratio must be smaller than 200",
            ),
            (
                body.get("top_logprobs", 0) > self.max_logprobs,
                400,
                f"Requested sample logprobs of 6, which is greater than max allowed: {self.max_logprobs}",
            ),
            (
                prompt_tokens + (body.get("max_tokens") or body["max_completion_tokens"])
                > self.max_model_len,
                400,
                f"This model's maximum context length is {self.max_model_len} tokens.",
            ),
        ]
        for applies, status, message in refusals:
            if applies:
                raise Refusal(status, message)

    def _complete(self, seen):
        body = {"max_tokens": seen.body.get("max_completion_tokens"), **seen.body}
        image_tokens = sum(math.prod(frame) // self.patch**2 for frame in seen.frames)
        prompt_tokens = image_tokens + self.added_tokens + 20 + len(seen.text) // 4
        self._check(seen, prompt_tokens)
        scripted = self.script(seen)
        if scripted is None:
            scripted = eyes.reply_to(
                seen.kind, seen.text, seen.markers, (seen.frames or [()])[-1], self.convention
            )
        if isinstance(scripted, dict):
            return scripted
        tokens = eyes.said(scripted) if isinstance(scripted, str) else scripted
        if "continue_final_message" in body and self.prefix == "ignores":
            tokens = [*eyes.said("Answer: "), *tokens]
        count = 1 if self.samples == "ignores" else body.get("n", 1)
        usage = {
            "prompt_tokens": prompt_tokens,
            "completion_tokens": count * min(len(tokens) + 1, body["max_tokens"]),
        }
        usage["total_tokens"] = sum(usage.values())
        if self.itemises_tokens:
            usage["prompt_tokens_details"] = {"multimodal_tokens": {"image": image_tokens}}
        return {
            "model": self.alias,
            "choices": [self._choice(index, tokens, body) for index in range(count)],
            "usage": usage if self.reports_usage else None,
        }

    def _choice(self, index, tokens, body):
        kept = [*tokens, eyes.one_of("<|im_end|>", 0.9999, ["."])][: body["max_tokens"]]
        entries = [
            {
                "token": word,
                "logprob": math.log(chances[word]),
                # Unsorted, as vLLM's are.
                "top_logprobs": [{"token": t, "logprob": math.log(p)} for t, p in reversed(chances.items())],
            }
            for word, chances in kept
        ]
        return {
            "index": index,
            "message": {
                "role": "assistant",
                "content": re.sub(r"<\|im_end\|>$", "", "".join(w for w, _ in kept)),
            },
            "logprobs": {"content": entries} if body.get("logprobs") and self.gives_logprobs else None,
            "finish_reason": "stop" if len(kept) > len(tokens) else "length",
        }
