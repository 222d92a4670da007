"""Plain TCP streams, the yardstick for reads that cross a network. `where` may name a host."""

import json

from .lab import files_in, mib_per_second, probe

TCP = "plain TCP"


def serve(lab, sandbox, address, **where):
    """Sends the source files until the sandbox closes. Returns the address to dial."""
    command = [probe("tcp-probe"), "serve", f"{address}:0", *files_in(lab.source)]
    server = sandbox.spawn(*command, **where)
    return f"{address}:{json.loads(server.stdout.readline())['port']}"


def receive(lab, sandbox, addresses, **where):
    """The MiB/s of one stream from each address, all at once."""
    command = [probe("tcp-probe"), "receive", 2 * lab.options.seconds, *addresses]
    return mib_per_second(json.loads(sandbox.execute(*command, **where).stdout))
