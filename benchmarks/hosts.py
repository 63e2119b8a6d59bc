"""A Dask cluster on several hosts, which are network namespaces of this Linux machine.

Their packets pass through a router in Python, which can delay or drop them with no kernel module.
Start the program under `PRIVATE_NETWORK`, so that nothing touches the machine's own network.
"""

import fcntl
import logging
import multiprocessing
import os
import select
import socket
import struct
import subprocess
import sys
import time
from collections import deque
from contextlib import ExitStack, contextmanager, suppress

from distributed import Client, LocalCluster

PRIVATE_NETWORK = ["unshare", "--map-root-user", "--net"]

#: From the kernel's `if_tun.h`: TUNSETIFF, and IFF_TUN with IFF_NO_PI.
_ATTACH, _PLAIN_PACKETS = 0x400454CA, 0x1001
_PACKET_BYTES = 65_000
_PATH = {"PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}


def is_possible():
    command = [*PRIVATE_NETWORK, "sh", "-c", "ip tuntap add probe mode tun"]
    try:
        return not subprocess.run(command, env=_PATH, capture_output=True).returncode
    except FileNotFoundError:
        return False


def address_of(host):
    """Host 0 has the scheduler and the client."""
    return f"10.77.0.{host + 1}"


class Router:
    def __init__(self, n_hosts):
        self.devices = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(n_hosts)]
        for host, device in enumerate(self.devices):
            fcntl.ioctl(device, _ATTACH, struct.pack("16sH22x", b"host%d" % host, _PLAIN_PACKETS))
        #: The seconds that a packet takes from one host to another.
        self.delay = multiprocessing.RawValue("d", 0)
        self._is_cut_off = multiprocessing.RawArray("b", n_hosts)

    def cut_off(self, host):
        """Drop its packets without a word, as a pulled cable does."""
        self._is_cut_off[host] = True

    def run(self):
        hosts = {socket.inet_aton(address_of(host)): host for host in range(len(self.devices))}
        under_way, devices = deque(), list(self.devices)
        while True:
            wait = max(under_way[0][0] - time.monotonic(), 0) if under_way else None
            for device in select.select(devices, [], [], wait)[0]:
                try:
                    packet = os.read(device, _PACKET_BYTES)
                except OSError:  # A device ends with its host's last process.
                    devices.remove(device)
                    continue
                source, target = hosts.get(packet[12:16]), hosts.get(packet[16:20])
                if all(end is not None and not self._is_cut_off[end] for end in (source, target)):
                    under_way.append((time.monotonic() + self.delay.value, target, packet))
            while under_way and under_way[0][0] <= time.monotonic():
                _, target, packet = under_way.popleft()
                with suppress(OSError):
                    os.write(self.devices[target], packet)


def _setup(host):
    return (
        f"ip link set lo up && ip address add {address_of(host)}/24 dev host{host} && "
        f"ip link set host{host} up mtu {_PACKET_BYTES}"
    )


@contextmanager
def dask_on_hosts(n_workers, **scheduler_options):
    """The client and the router. Worker `n`, from 1 on, is alone on host `n`."""
    if [name for _, name in socket.if_nameindex() if name.startswith(("eth", "en", "wl"))]:
        raise RuntimeError(f"Run this under {' '.join(PRIVATE_NETWORK)}.")
    router = Router(n_workers + 1)
    subprocess.run(_setup(0), shell=True, check=True, env=_PATH)
    with ExitStack() as stack:
        routing = multiprocessing.get_context("fork").Process(target=router.run, daemon=True)
        routing.start()
        stack.callback(routing.kill)
        options = {"dashboard_address": f"{address_of(0)}:0", **scheduler_options}
        cluster = LocalCluster(
            n_workers=0,
            host=address_of(0),
            protocol="tcp://",
            dashboard_address=None,
            silence_logs=logging.CRITICAL,
            scheduler_kwargs=options,
        )
        client = stack.enter_context(Client(stack.enter_context(cluster)))
        for host in range(1, n_workers + 1):
            worker = [
                sys.executable,
                "-m",
                "distributed.cli.dask_worker",
                cluster.scheduler_address,
            ]
            worker += ["--host", address_of(host), "--name", str(host), "--nthreads", "1"]
            worker += ["--memory-limit", "0", "--no-nanny", "--no-dashboard"]
            # A worker misses heartbeats while it imports.
            worker += ["--preload", "dask.dataframe", "--preload", "hedgerow_dask.launcher"]
            # The shell says when it has its namespace, and then waits to be given its device.
            script = f'echo && read _ && {_setup(host)} && exec "$@"'
            process = subprocess.Popen(
                ["unshare", "--net", "sh", "-c", script, "sh", *worker],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=os.environ | _PATH | {"DASK_LOGGING__DISTRIBUTED": "critical"},
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            process.stdout.readline()
            move = f"ip link set host{host} netns {process.pid}"
            subprocess.run(move, shell=True, check=True, env=_PATH)
            process.stdin.write(b"\n")
            process.stdin.flush()
        client.wait_for_workers(n_workers, timeout=120)
        yield client, router
