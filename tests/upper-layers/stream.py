"""Moves a file over RDS or SMC, in a guest.

    stream.py rds|smc receive OWN_ADDRESS FILE
    stream.py rds|smc send OWN_ADDRESS FILE PEER_ADDRESS
"""

import os
import socket
import struct
import sys

AF_SMC = 43
PORT = 7000
# Several of RDS's fragments, and no multiple of their size.
PIECE_BYTES = 50_000


def rds_socket(address):
    """It is held to the RDMA transport, since RDS too could use TCP."""
    sol_rds, so_rds_transport, rds_trans_ib = 276, 8, 0
    end = socket.socket(socket.AF_RDS, socket.SOCK_SEQPACKET)
    end.setsockopt(sol_rds, so_rds_transport, rds_trans_ib)
    end.bind((address, PORT))
    return end


def smc_socket(address):
    """Python can state an address only for a family that it knows."""
    descriptor = socket.socket(AF_SMC, socket.SOCK_STREAM).detach()
    end = socket.socket(socket.AF_INET, socket.SOCK_STREAM, 0, descriptor)
    end.bind((address, PORT))
    return end


def smc_mode(end):
    """What carries a connection, by the structures of linux/smc_diag.h."""
    netlink_sock_diag, by_family, dump_request = 4, 20, 0x301
    request, answer = struct.Struct("IHH8xB51x"), struct.Struct("I14xB53xQ")
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, netlink_sock_diag) as kernel:
        kernel.send(request.pack(request.size, by_family, dump_request, AF_SMC))
        sockets = kernel.recv(1 << 16)
    while True:
        length, mode, inode = answer.unpack_from(sockets)
        if inode == os.fstat(end.fileno()).st_ino:
            return ("SMC-R", "TCP", "SMC-D")[mode]
        sockets = sockets[length:]


def store(end, file):
    with open(file, "wb") as output:
        while piece := end.recv(PIECE_BYTES):
            output.write(piece)


def pieces_of(file):
    with open(file, "rb") as source:
        while piece := source.read(PIECE_BYTES):
            yield piece


def rds_receive(own, file):
    with rds_socket(own) as end:
        print("listening", flush=True)
        store(end, file)


def rds_send(own, file, peer):
    with rds_socket(own) as end:
        for piece in (*pieces_of(file), b""):
            end.sendto(piece, (peer, PORT))
        # Closing would cancel what is queued. The peer's kernel answers port 0, after all the rest.
        end.sendto(b"", (peer, 0))
        end.recv(1)


def smc_receive(own, file):
    with smc_socket(own) as listener:
        listener.listen()
        print("listening", flush=True)
        with listener.accept()[0] as end:
            store(end, file)


def smc_send(own, file, peer):
    with smc_socket(own) as end:
        end.connect((peer, PORT))
        for piece in pieces_of(file):
            end.sendall(piece)
        print(smc_mode(end))
        end.shutdown(socket.SHUT_WR)
        end.recv(1)


if __name__ == "__main__":
    ROLES = {"rds": {"receive": rds_receive, "send": rds_send},
             "smc": {"receive": smc_receive, "send": smc_send}}
    ROLES[sys.argv[1]][sys.argv[2]](*sys.argv[3:])
