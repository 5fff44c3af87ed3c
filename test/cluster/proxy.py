"""Stands between a caller and a daemon's Unix socket, and loses messages as a bad network would."""

import contextlib
import random
import socket
import threading
from collections import Counter


def read_message(stream):
    """The frames of the next message, its attachment's included, and its method. Both are empty at the end."""
    frames = b""
    while len(header := stream.read(4)) == 4:
        size = int.from_bytes(header, "big") & 0x7FFFFFFF
        if len(body := stream.read(size)) < size:
            break
        frames += header + body
        if header[0] < 0x80:
            # Two bytes of protocol and kind, a sequence number whose last byte is under 128, and the name's length.
            length = next(i for i in range(2, 8) if body[i] < 0x80) + 1
            return frames, body[length + 1 : length + 1 + body[length]].decode()
    return b"", ""


class Proxy:
    """Cuts the connection instead of passing on a message: each method's first call and first reply, and then a
    seeded `share` of all. `lost` counts them by ("call" or "reply", method)."""

    def __init__(self, path, target, share=0.0, seed=1):
        self.address = f"unix:{path}"
        self.lost = Counter()
        self._target, self._share, self._random = str(target).removeprefix("unix:"), share, random.Random(seed)
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        self._thread = threading.Thread(target=self._accept, daemon=True)
        self._thread.start()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, caller):
        with caller, socket.socket(socket.AF_UNIX) as daemon, contextlib.suppress(OSError):
            daemon.connect(self._target)
            for source, sink in [(caller, daemon), (daemon, caller)]:  # A command gives up if its hello is lost.
                header = source.recv(4, socket.MSG_WAITALL)
                sink.sendall(header + source.recv(int.from_bytes(header, "big"), socket.MSG_WAITALL))
            replies = threading.Thread(target=self._carry, args=["reply", daemon, caller], daemon=True)
            replies.start()
            self._carry("call", caller, daemon)
            replies.join()

    def _carry(self, kind, source, sink):
        with source.makefile("rb") as stream, contextlib.suppress(OSError):
            while (message := read_message(stream))[0]:
                frames, method = message
                if not self.lost[kind, method] or self._random.random() < self._share:
                    self.lost[kind, method] += 1
                    break
                sink.sendall(frames)
        for end in (source, sink):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
