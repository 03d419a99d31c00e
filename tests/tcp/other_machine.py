"""Linux's side of the guests' tests of TCP and IGMP. It runs in a network namespace of its own.

Usage: other_machine.py session|echo|bridge INTERFACE PREFIX...
The interface is cabled to Wick's port, and Wick's programs are started behind the prefix.
"""

import contextlib
import os
import select
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

WICK_ADDRESS, OWN_ADDRESS = "198.18.0.1", "198.18.0.254"
FEEDS = {100: ("239.1.1.1", 5001), 200: ("239.1.1.2", 5002)}
MESSAGE = struct.Struct(">cQI")


def run(script):
    return subprocess.check_output(["sh", "-ec", script], text=True)


@contextlib.contextmanager
def program(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          bufsize=0) as child:
        try:
            yield child
        finally:
            child.kill()


def with_checksum(data, at):
    total = sum(struct.unpack(f">{len(data) // 2}H", data)) % 0xffff
    return data[:at] + struct.pack(">H", 0xffff - total) + data[at + 2:]


def group_frame(vlan, source, group, protocol, payload):
    to = socket.inet_aton(group)
    header = struct.pack(">BBHIBBH4s4s", 0x45, 0, 20 + len(payload), 0, 1, protocol, 0,
                         socket.inet_aton(source), to)
    return (bytes([1, 0, 0x5e, to[1] & 0x7f, *to[2:], 2, 0, 0, 0, 0, 9]) +
            struct.pack(">3H", 0x8100, vlan, 0x800) + with_checksum(header, 10) + payload)


def datagram(vlan, source, group, port, payload):
    return group_frame(vlan, source, group, socket.IPPROTO_UDP,
                       struct.pack(">4H", 9, port, 8 + len(payload), 0) + payload)


def raw_socket(interface):
    wire = socket.socket(socket.AF_PACKET, socket.SOCK_RAW)
    wire.bind((interface, 0))
    return wire


def session(interface, prefix):
    def publish(sequence, count=1):
        quote = struct.pack(">10sQHHcI", b"SESSION001", sequence, count, 5, b"Q", sequence + 40)
        for vlan in sorted(FEEDS, reverse=sequence % 2 == 0):
            wire.send(datagram(vlan, "10.0.0.7", *FEEDS[vlan], quote))

    feeds = [f"{group}:{port}@{vlan}" for vlan, (group, port) in FEEDS.items()]
    with socket.create_server((OWN_ADDRESS, 6000)) as gateway, raw_socket(interface) as wire, \
            program(*prefix, "trading_session", *feeds, OWN_ADDRESS + ":6000") as trader, \
            gateway.accept()[0] as connection, connection.makefile("rb") as messages:
        assert messages.read(MESSAGE.size) == MESSAGE.pack(b"L", 0, 0)
        connection.sendall(MESSAGE.pack(b"A", 0, 0))
        for sequence in range(1, 51):
            publish(sequence)
            assert messages.read(MESSAGE.size) == MESSAGE.pack(b"O", sequence, sequence + 40)
            connection.sendall(MESSAGE.pack(b"F", sequence, sequence + 40))
        publish(51, count=0xffff)
        assert messages.read() == b""
        print(trader.communicate(timeout=60)[0].decode())
        assert trader.returncode == 0


def echo(_, prefix):
    with program(*prefix, "tcp_echo", "7000") as server:
        assert server.stdout.readline().startswith(b"listening")
        data = os.urandom(4 << 20)
        with socket.create_connection((WICK_ADDRESS, 7000)) as client, ThreadPoolExecutor() as pool:
            pool.submit(client.sendall, data)
            assert client.makefile("rb").read(len(data)) == data
        print("4 MiB came back")
        bind = f"import socket; socket.socket().bind(('{WICK_ADDRESS}', 7000))"
        subprocess.run([*prefix, sys.executable, "-c", bind])


def bridge(interface, prefix):
    def is_forwarded(text, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            wire.send(datagram(100, "10.0.0.7", "232.1.1.1", 5000, text))
            while select.select([member.stdout], [], [], 0.2)[0]:
                if member.stdout.readline().strip() == text:
                    return True
        return False

    run(f"""
        ip link add switch type bridge vlan_filtering 1 mcast_snooping 1 mcast_igmp_version 3
        ip link add feed type veth peer name uplink
        for port in uplink {interface}; do
          ip link set $port master switch up
          bridge vlan add dev $port vid 100
        done
        bridge link set dev {interface} mcast_flood off
        ip link set feed up; ip link set switch up
        until bridge link show dev uplink | grep -q forwarding; do sleep 0.1; done""")
    wire = raw_socket("feed")
    # A bridge snoops only once it has heard a querier. No further query comes to prompt a report.
    wire.send(group_frame(100, "10.0.0.1", "224.0.0.1", socket.IPPROTO_IGMP,
                          with_checksum(struct.pack(">BBHIBBH", 0x11, 1, 0, 0, 2, 125, 0), 2)))
    with program(*prefix, "group_member") as member:
        assert is_forwarded(b"joined", 90)
        print(run("bridge -d mdb show"))
        time.sleep(3)  # The join's report is repeated.
        run(f"ip link set {interface} down; ip link set {interface} up")
        assert not is_forwarded(b"forgotten", 2)
        if os.environ["WICK_DEVICE"].startswith("devx:"):
            run(" ".join(prefix) + " sh -c 'ip link set eth1 down; ip link set eth1 up'")
        else:
            member.stdin.write(b"flap\n")
        assert is_forwarded(b"back", 60)
        print("forwarded after the flap")
    run("ip link delete switch; ip link delete feed")


if __name__ == "__main__":
    socket.setdefaulttimeout(90)
    scenario, cable, *words = sys.argv[1:]
    run(f"ip address replace {OWN_ADDRESS}/24 dev {cable}; ip link set {cable} up")
    {"session": session, "echo": echo, "bridge": bridge}[scenario](cable, words)
