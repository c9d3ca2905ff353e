"""Imported only by the fork server, so that the workers start in milliseconds and share this memory."""

from ..startup import freeze_allocations

with freeze_allocations():
    from ..service.operations import OPERATIONS
    from .jobs import Job, PoolName, run_job
    from .limits import ServerLimits

    for operation in OPERATIONS.values():
        operation.request_model.model_rebuild()
    # The first step imports and caches more.
    run_job(
        Job("step", {}, "en", "json", ServerLimits()),
        b'{"layers": [{"type": "dense", "units": 1}], "data": {"task": "random"}}',
        PoolName.INTERACTIVE,
    )
