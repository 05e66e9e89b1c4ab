"""Many holds that end at once."""

import itertools

from lab.kube import service
from lab.process import eventually


def test_a_footprint_goes_right_after_its_finalizer(kube, control_plane, gcp_guard):
    """A crash between the two makes a confirmed object look abandoned, so few may be there at a time."""
    guard = gcp_guard()
    for number in range(100):
        kube.create("services", service(f"web-{number}"))
    eventually(lambda: len(kube.items("footprints")) == 100, "the Footprints")
    guard.kill()
    kube.delete("services")
    earlier = len(control_plane.writes_by_cloudhold())
    guard.start()
    eventually(lambda: not kube.items("footprints"), "the holds to end")

    effects = {("patch", "services"): 1, ("delete", "footprints"): -1}
    steps = [
        effects.get((write["verb"], write["objectRef"]["resource"]), 0)
        for write in control_plane.writes_by_cloudhold()[earlier:]
        if write["responseStatus"]["code"] == 200
    ]
    assert steps.count(1) >= 100
    assert max(itertools.accumulate(steps)) <= 32
