"""The lines that answer POST /execute, within the limits of a cell."""

import asyncio
import codecs
import json
import time
from collections.abc import Callable

from kiln_interpreter import limits
from kiln_interpreter.kernel import Event

# Node's fetch gives up on a body that is silent for five minutes, and proxies sooner.
KEEPALIVE_S = 20.0


def shortened(text: str) -> str:
    half = limits.ERROR_CHARACTERS // 2
    if len(text) <= 2 * half:
        return text
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters omitted ...]\n{text[-half:]}"


class Reply:
    def __init__(self, write: Callable[[bytes], None]):
        self.write = write
        decoder = codecs.getincrementaldecoder("utf-8")
        self.decoders = {"stdout": decoder("replace"), "stderr": decoder("replace")}
        self.output_bytes = 0
        self.results_bytes = 0
        self.timer = asyncio.get_running_loop().call_later(KEEPALIVE_S, self.keep_alive)

    def put(self, event: Event) -> None:
        # As ASCII: the Python SDK would take U+2028 for the end of a line.
        self.write(json.dumps(event).encode() + b"\n")

    def put_text(self, stream: str, text: str) -> None:
        if text:
            self.put({"type": stream, "text": text, "timestamp": time.time_ns()})

    def say(self, message: str) -> None:
        self.put_text("stderr", f"kiln: {message}\n")

    def keep_alive(self) -> None:
        self.put({"type": "keepalive"})
        self.timer = asyncio.get_running_loop().call_later(KEEPALIVE_S, self.keep_alive)

    def output(self, stream: str, data: bytes) -> None:
        room = limits.OUTPUT_BYTES - self.output_bytes
        self.output_bytes += len(data)
        if room < 0:
            return
        self.put_text(stream, self.decoders[stream].decode(data[:room]))
        if len(data) > room:
            self.say(f"the output is over {limits.OUTPUT_BYTES} bytes; the rest is left out")

    def put_result(self, result: Event) -> None:
        if self.results_bytes > limits.RESULTS_BYTES:
            return
        line = json.dumps(result).encode() + b"\n"
        self.results_bytes += len(line)
        if self.results_bytes <= limits.RESULTS_BYTES:
            self.write(line)
        else:
            self.say(f"the results are over {limits.RESULTS_BYTES} bytes; the rest are left out")

    def event(self, event: Event) -> None:
        if event["type"] == "result":
            self.put_result(event)
        elif event["type"] == "error":
            names = ("name", "value", "traceback")
            self.put({"type": "error"} | {k: shortened(str(event.get(k, ""))) for k in names})
        else:
            self.put(event)

    def close(self) -> None:
        self.timer.cancel()
        for stream, decoder in self.decoders.items():
            self.put_text(stream, decoder.decode(b"", final=True))
        self.put({"type": "end_of_execution"})
