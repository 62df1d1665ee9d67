"""A mock of an LLM server with a prefix cache, with a tokenizer for it and a made-up trace of requests.

The server answers OpenAI's completions request with the counts of tokens and no text. It takes as long as a fast model
would, and less for a prompt whose start it has seen before.
"""

import json
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from faker import Faker
from tokenizers import Tokenizer, models, pre_tokenizers

CACHE_BLOCK, TRACE_BLOCK = 16, 512
PROMPT_TOKEN_S, OUTPUT_TOKEN_S = 0.000_05, 0.000_5
CHATS, TURNS = 12, 3


def write_tokenizer(path: Path) -> None:
    """Write a tokenizer that has one token for each English word."""
    words = ["[UNK]", *Faker().get_words_list()]
    tokenizer = Tokenizer(models.WordLevel({word: index for index, word in enumerate(words)}, "[UNK]"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(path))


def write_trace(path: Path) -> None:
    """Write chats in Mooncake's format. All start with one system prompt, and each turn repeats the turns before it."""
    requests = []
    for chat in range(CHATS):
        for turn in range(TURNS):
            earlier_blocks = [0, *(100 * (chat + 1) + earlier for earlier in range(turn))]
            request = {
                "timestamp": 2_500 * chat + 10_000 * turn,
                "input_length": TRACE_BLOCK * len(earlier_blocks) + 40 * (chat + 1),
                "output_length": 20 + 10 * chat,
                "hash_ids": [*earlier_blocks, 10_000 + len(requests)],
            }
            requests.append(json.dumps(request) + "\n")
    path.write_text("".join(requests))


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, tokenizer: Tokenizer) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.tokenizer = tokenizer
        self.prefixes: set[int] = set()
        self.lock = threading.Lock()

    def count_cached(self, ids: list[int]) -> int:
        """Return how many tokens are in whole blocks that came before after the same prefix, and remember the rest."""
        cached = prefix = 0
        with self.lock:
            for end in range(CACHE_BLOCK, len(ids) + 1, CACHE_BLOCK):
                prefix = hash((prefix, *ids[end - CACHE_BLOCK : end]))
                if prefix in self.prefixes:
                    cached = end
                self.prefixes.add(prefix)
        return cached


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_POST(self) -> None:
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        ids = self.server.tokenizer.encode(request["prompt"], add_special_tokens=False).ids
        cached = self.server.count_cached(ids)
        time.sleep(PROMPT_TOKEN_S * (len(ids) - cached) + OUTPUT_TOKEN_S * request["max_tokens"])

        usage = {
            "prompt_tokens": len(ids),
            "completion_tokens": request["max_tokens"],
            "prompt_tokens_details": {"cached_tokens": cached},
        }
        body = json.dumps({"choices": [{"text": ""}], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Keep quiet, where the base class prints a line for each request."""


@contextmanager
def mock_server(tokenizer_file: str) -> Iterator[str]:
    """Serve on a free port of 127.0.0.1, with an empty cache, and give the address as `host:port`."""
    with _Server(Tokenizer.from_file(tokenizer_file)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
