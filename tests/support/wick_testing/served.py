"""Starts `wick serve` for a test."""

import signal

from wick_testing.shim import wait_for
from wick_testing.workbench import WorkbenchTest


class ServedTest(WorkbenchTest):
    DEVICE = ("--device", "vfio-user:socket")

    def serve(self, *options, socket="socket"):
        server = self.start("wick", "serve", "--vfio-user", socket, *options)
        wait_for(lambda: "serving" in server.err or server.process.poll() is not None, "the server")
        self.assertIn("serving", server.err)
        return server

    def stop(self, server, number=signal.SIGTERM, status=0):
        server.process.send_signal(number)
        return server.finish(status)
