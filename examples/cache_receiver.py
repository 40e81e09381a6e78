"""Receives numbered UDP packets, and gets those that it drops from its own edge's cache.

    python cache_receiver.py receive EDGE PORT COUNT
    python cache_receiver.py send HOST PORT COUNT

The receiver has a tiny socket buffer and stalls at first, as in a garbage collector's pause.
"""

import socket
import sys
import time

from maelstrom.cache import Cache


def send(host: str, port: int, count: int) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        for number in range(count):
            sender.sendto(number.to_bytes(4) + bytes(1000), (host, port))
            time.sleep(0.002)


def receive(edge: str, port: int, count: int) -> None:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver, Cache(edge) as cache:
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 8192)
        receiver.bind(("", port))
        print("Listening.", flush=True)
        missing, waits = set(range(count)), []
        receiver.settimeout(30)
        _, sender = receiver.recvfrom(1, socket.MSG_PEEK)
        time.sleep(0.1)
        receiver.settimeout(0.1)
        while missing:
            try:
                missing.discard(int.from_bytes(receiver.recv(2000)[:4]))
            except TimeoutError:
                for number in sorted(missing):
                    asked = time.monotonic()
                    # The number is the first four bytes of the payload.
                    if not cache.fetch(sender, port, number.to_bytes(4), timeout=1):
                        sys.exit(f"Packet {number} must be asked of the sender.")
                    missing.discard(int.from_bytes(receiver.recv(2000)[:4]))
                    waits.append(time.monotonic() - asked)
    mean = 1000 * sum(waits) / max(1, len(waits))
    print(f"All {count} came, {len(waits)} of them from the cache, in {mean:.2f} ms each.")


if __name__ == "__main__":
    if len(sys.argv) != 5 or sys.argv[1] not in ("send", "receive"):
        sys.exit(__doc__)
    (send if sys.argv[1] == "send" else receive)(sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))
