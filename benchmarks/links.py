"""Time one exchange between two processes, on our links and through `distributed.comm`.

A rank trains on a thread, so each call of `distributed.comm` goes to an event loop on another.
"""

import asyncio
import logging
import multiprocessing
import statistics
import threading
import time

import numpy as np
from distributed.comm import connect, listen
from distributed.protocol import to_serialize

from hedgerow.interfaces.cluster import MeshCollective, NetworkConfig, PeerLinks, TransferLoop

SIZES = (2**10, 2**16, 2**20)
EXCHANGES, RUNS = 200, 5


def on_our_links(rank, pipe):
    links = PeerLinks(NetworkConfig("127.0.0.1", "127.0.0.1"), str(rank))
    pipe.send(links.own)
    peers = sorted([links.own, pipe.recv()], key=lambda peer: peer.worker)
    mesh = MeshCollective(links, rank, peers, b"", TransferLoop())
    return lambda message: mesh.exchange(message, 1 - rank, 1 - rank)


def on_distributed_comm(rank, pipe):
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    async def open_comm():
        if rank:
            return await connect(pipe.recv())
        callers = asyncio.Queue()
        pipe.send((await listen("tcp://127.0.0.1:0", callers.put)).contact_address)
        return await callers.get()

    async def exchange(message):
        return await asyncio.gather(comm.write({"sums": to_serialize(message)}), comm.read())

    comm = asyncio.run_coroutine_threadsafe(open_comm(), loop).result()
    return lambda message: asyncio.run_coroutine_threadsafe(exchange(message), loop).result()


def run(rank, pipe):
    logging.getLogger("distributed.comm").setLevel(logging.ERROR)
    ways = {"our links": on_our_links(rank, pipe)}
    ways["distributed.comm"] = on_distributed_comm(rank, pipe)
    for size in SIZES:
        message = np.random.default_rng(0).integers(256, size=size, dtype=np.uint8)
        seconds = {name: [] for name in ways}
        for name, exchange in [*ways.items()] * RUNS:
            start = time.perf_counter()
            for _ in range(EXCHANGES):
                exchange(message)
            seconds[name].append((time.perf_counter() - start) / EXCHANGES)
        if rank == 0:
            times = (
                f"{name} {statistics.median(own) * 1e6:.0f} µs" for name, own in seconds.items()
            )
            print(f"{size // 1024:5} KiB each way: {', '.join(times)}", flush=True)


if __name__ == "__main__":
    own, other = multiprocessing.Pipe()
    partner = multiprocessing.Process(target=run, args=(1, other))
    partner.start()
    run(0, own)
    partner.join()
