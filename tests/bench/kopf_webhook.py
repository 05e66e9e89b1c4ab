"""cloudhold's finalizer, added the way kopf's manual shows. It runs in an environment of its own."""

import os
from typing import Any

import kopf

FINALIZER = "cloudhold.dev/cleanup"


@kopf.on.startup()  # type: ignore[untyped-decorator]
def serve(settings: Any, **_: object) -> None:
    settings.posting.enabled = False
    settings.admission.server = kopf.WebhookServer(
        addr="127.0.0.1",
        port=int(os.environ["PORT"]),
        certfile=os.environ["CERTIFICATE"],
        pkeyfile=os.environ["KEY"],
    )


# A coroutine is kopf's faster kind of handler: a plain function would go through a thread pool.
@kopf.on.mutate("v1", "services", id="mutate")  # type: ignore[untyped-decorator]
async def add_finalizer(spec: Any, meta: Any, patch: Any, **_: object) -> None:
    present = meta.get("finalizers", [])
    if spec.get("type") == "LoadBalancer" and FINALIZER not in present:
        patch.metadata["finalizers"] = [*present, FINALIZER]
