"""Loads UCX privately, as Python's extensions do, and sends messages between its workers.

Each thread has a pair of workers on the adapter that its argument names. For each, this prints the
median number of progress calls that a message took.
"""

import statistics
import sys
from concurrent.futures import ThreadPoolExecutor
from ctypes import CDLL, RTLD_LOCAL, byref, c_int8, c_size_t, c_uint64, c_void_p

MESSAGES = 300
IN_PROGRESS = 1
ucp = CDLL("libucp.so.0", RTLD_LOCAL)
ucp.ucp_tag_send_nbx.restype = ucp.ucp_tag_recv_nbx.restype = c_void_p
for name in ("config_read", "config_modify", "init_version", "worker_create", "ep_create",
             "worker_get_address", "request_check_status"):
    getattr(ucp, f"ucp_{name}").restype = c_int8


def parameters(*first_words):
    """Each of UCX's parameter structures starts with a mask of the fields that are set."""
    return (c_uint64 * 64)(*first_words)


def make(function, *arguments):
    made = c_void_p()
    assert function(*arguments, byref(made)) == 0, function
    return made


def exchange(device):
    config = make(ucp.ucp_config_read, None, None)
    assert ucp.ucp_config_modify(config, b"NET_DEVICES", f"{device}:1".encode()) == 0
    context = make(ucp.ucp_init_version, 1, 10, parameters(1, 1), config)
    workers = [make(ucp.ucp_worker_create, context, parameters()) for _ in range(2)]
    address = c_void_p()
    assert ucp.ucp_worker_get_address(workers[1], byref(address), byref(c_size_t())) == 0
    endpoint = make(ucp.ucp_ep_create, workers[0], parameters(1, address.value))

    calls = []
    for number in range(MESSAGES):
        sent, received, size, tag = c_uint64(number), c_uint64(MESSAGES), c_size_t(8), c_uint64(0)
        requests = [ucp.ucp_tag_recv_nbx(workers[1], byref(received), size, tag, tag, parameters()),
                    ucp.ucp_tag_send_nbx(endpoint, byref(sent), size, tag, parameters())]
        calls.append(0)
        for request in map(c_void_p, filter(None, requests)):
            while ucp.ucp_request_check_status(request) == IN_PROGRESS:
                for worker in workers:
                    ucp.ucp_worker_progress(worker)
                    calls[-1] += 1
            ucp.ucp_request_free(request)
        assert received.value == number
    for worker in workers:
        ucp.ucp_worker_destroy(worker)
    ucp.ucp_cleanup(context)
    return statistics.median(calls)


if __name__ == "__main__":
    with ThreadPoolExecutor() as threads:
        print(*threads.map(exchange, sys.argv[1:]))
