"""Three pools of workers, so that short requests never wait behind long requests or training runs."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from .jobs import Job, PoolName, resume_job, run_job
from .pool import WorkerPool
from .serialization import EncodedResponse
from .settings import Settings

MAX_INTERACTIVE_BODY_BYTES = 2_000_000
"""A larger body takes too long to parse, so it goes to the batch pool without an estimate."""


class Scheduler:
    """Runs each job in the pool that `jobs.select_pool` chooses."""

    def __init__(self, settings: Settings) -> None:
        self._pools = {
            PoolName.INTERACTIVE: WorkerPool(settings.interactive_workers, settings.queue_length),
            PoolName.BATCH: WorkerPool(settings.batch_workers, settings.queue_length),
            PoolName.TRAINING: WorkerPool(settings.training_workers, settings.queue_length),
        }

    @asynccontextmanager
    async def manage_workers(self) -> AsyncIterator[None]:
        """Start the interactive workers in the background, and stop all workers on exit."""
        startup = asyncio.create_task(self._pools[PoolName.INTERACTIVE].start())
        try:
            yield
        finally:
            await asyncio.gather(startup, return_exceptions=True)
            await asyncio.gather(*(pool.stop() for pool in self._pools.values()))

    async def run(self, job: Job, body: bytes) -> tuple[EncodedResponse, PoolName]:
        """Return the response to `job` and the pool that ran it. Raises ServerBusyError if its queue is full."""
        pool_name = PoolName.INTERACTIVE if len(body) <= MAX_INTERACTIVE_BODY_BYTES else PoolName.BATCH
        while True:
            self._pools[pool_name].check_capacity()
            result = await self._pools[pool_name].run(run_job, job, body, pool_name)
            if isinstance(result, EncodedResponse):
                return result, pool_name
            pool_name = result

    async def resume(self, job: Job, state: bytes, pool_name: PoolName) -> EncodedResponse:
        """Return a stream's next chunk. It joins the end of the queue, even a full one, so runs alternate."""
        return await self._pools[pool_name].run(resume_job, job, state)
