"""Trades with the feed handler through Linux's sockets, in a guest.

Usage: market.py DEVICE, where DEVICE is an interface in the network namespace "market".
"""

import ctypes
import os
import socket
import struct
import subprocess
import sys

PORT_ADDRESS, MARKET_ADDRESS = "198.18.0.1", "198.18.0.254"
FEEDS = [("239.1.1.1", 5001), ("239.1.1.2", 5002)]
EXCHANGE = (MARKET_ADDRESS, 6000)
END_OF_SESSION = 0xffff
CLONE_NEWNET, ETH_P_ALL = 0x40000000, 3


def enter(namespace):
    assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0


def quote(sequence, price, count=1):
    return struct.pack(">10sQHHcI", b"SESSION001", sequence, count, 5, b"Q", price)


def await_reports(wire):
    unreported = {socket.inet_aton(group) for group, _ in FEEDS}
    while unreported:
        frame = wire.recv(2048)
        is_ours = frame[12:14] == b"\x08\x00" and frame[26:30] == socket.inet_aton(PORT_ADDRESS)
        if is_ours and frame[23] == socket.IPPROTO_IGMP and frame[38] == 0x22:
            unreported -= {frame[at:at + 4] for at in range(50, len(frame), 8)}
    print("IGMP reported both groups")


def main(device):
    socket.setdefaulttimeout(60)
    with open("/proc/self/ns/net") as home, open("/run/netns/market") as market:
        enter(market)
        subprocess.run(["ip", "address", "replace", MARKET_ADDRESS + "/24", "dev", device],
                       check=True)
        subprocess.run(["ip", "link", "set", device, "allmulticast", "on", "up"], check=True)
        wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(ETH_P_ALL))
        wire.bind((device, 0))
        exchange = socket.socket(type=socket.SOCK_DGRAM)
        exchange.bind(EXCHANGE)  # Which also picks the interface for multicast.
        recovery = socket.create_server((MARKET_ADDRESS, 0))
        enter(home)
    places = [f"{host}:{port}" for host, port in (*FEEDS, EXCHANGE)]
    with subprocess.Popen(["feed_handler", *places, "host0"], stdout=subprocess.PIPE,
                          text=True) as handler:
        try:
            assert handler.stdout.readline() == "ready\n"
            with open(f"/proc/{handler.pid}/status") as status:
                print(*(line for line in status if line.startswith("HugetlbPages")))
            await_reports(wire)
            client = socket.create_connection(recovery.getsockname())
            server, (peer, _) = recovery.accept()
            assert peer == PORT_ADDRESS, peer
            for sequence in range(1, 51):
                for feed in FEEDS[::1 if sequence % 2 else -1]:
                    exchange.sendto(quote(sequence, sequence + 40), feed)
                order, (sender, _) = exchange.recvfrom(100)
                assert order == struct.pack(">cQI", b"O", sequence, sequence + 40), order
                assert sender == PORT_ADDRESS, sender
                message = os.urandom(5000)
                for source, sink in ((client, server), (server, client)):
                    source.sendall(message)
                    assert sink.makefile("rb").read(len(message)) == message
            print("50 orders came, between 100 messages over TCP")
            exchange.sendto(quote(51, 0, END_OF_SESSION), FEEDS[0])
            print(handler.communicate(timeout=60)[0])
        finally:
            handler.kill()
    return handler.returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
