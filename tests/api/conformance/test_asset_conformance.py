"""The scenarios that every kind of disk, machine and network leftover must pass, on every cloud."""

import time

import pytest

from lab import storage
from lab.conformance.providers import WITH_ASSETS
from lab.guard import command
from lab.teardown import ALSO, Commands, asset_states

ROWS = WITH_ASSETS


class Run:
    def __init__(self, cloud, kube, folder):
        self.cloud, self._kube, self._folder = cloud, kube, folder
        self.seeded = cloud.seed_assets()
        self.disk, self.ids = self.seeded[0].id, {asset.id for asset in self.seeded}

    def commands(self):
        return Commands(self._kube, self._folder, self.cloud.environment(), *self.cloud.flags)

    def save_receipt(self):
        self.cloud.use_current_policies()
        self.commands().audit(f"--receipt={self.commands().receipt}", expect=0)

    def kill_cluster(self):
        self.save_receipt()
        self.cloud.destroy_machines()

    def sweep(self, *flags, expect):
        return self.commands().sweep(
            f"--receipt={self.commands().receipt}", "--repair", *flags, expect=expect
        )

    def left(self):
        return self.ids & self.cloud.assets()


@pytest.fixture
def run(cloud, kube, tmp_path):
    yield Run(cloud, kube, tmp_path)
    storage.wipe(kube)


def test_only_the_clusters_own_go_and_only_with_the_flag(cloud, run):
    others = cloud.seed_others_assets()
    retained = cloud.disk_of(cloud.volume("kept", "Retain"))
    snapshot = cloud.add_snapshot(run.disk)
    run.kill_cluster()
    has_machine = any(asset.category == "machines" for asset in run.seeded)
    listed = run.sweep(expect=1 if has_machine else 0)
    assert (
        {each for each, state in asset_states(listed).items() if state == "leftOver"} == run.ids == run.left()
    )
    (disk,) = (item for item in listed["volumes"] if item["id"] == run.disk)
    assert (disk["sizeGib"], disk["claim"]) == (storage.SIZE_GIB, f"{cloud.kube.namespace}/data")

    swept = run.sweep(ALSO, expect=0)
    assert (run.left(), swept["deleted"], swept["notListed"]) == (set(), len(run.ids), [])
    assert others | {retained, snapshot} <= cloud.assets()
    assert {asset_states(swept)[each] for each in (retained, snapshot)} == {"kept"}


def test_ignore_tag_on_every_kind(run):
    tagged = {asset.id for asset in run.seeded if asset.tag and (asset.tag() or True)}
    run.kill_cluster()
    states = asset_states(run.sweep(ALSO, expect=0))
    assert run.left() == tagged
    assert {states[each] for each in tagged} == {"kept"}


def test_ignore_tag_on_the_container(cloud, run):
    run.kill_cluster()
    cloud.ignore_container()
    run.sweep(ALSO, expect=0)
    assert run.left() == run.ids


def test_deletion_protection(run):
    (protected,) = (asset for asset in run.seeded if asset.protect)
    protected.protect()
    run.kill_cluster()
    (item,) = run.sweep(ALSO, expect=3)[protected.category]
    assert "deletion protection" in item["blockedBy"] and run.left() == run.ids


def test_someone_else_uses_it(run):
    run.kill_cluster()
    used = {asset.id for asset in run.seeded if asset.use and (asset.use() or True)}
    (disk,) = run.sweep(ALSO, expect=3)["volumes"]
    assert "attached to" in disk["blockedBy"] and run.left() == used


def test_a_disk_that_a_sweep_saw_on_another_machine_stays_while_it_is_detached(cloud, run):
    run.kill_cluster()
    run.sweep("--also=machines", expect=0)
    detach = cloud.attach(run.disk, is_to_node=False)
    run.sweep(ALSO, expect=3)
    detach()
    run.sweep(ALSO, expect=3)
    assert run.left() == {run.disk}


def test_the_registry_has_the_cluster(cloud, run):
    run.kill_cluster()
    cloud.register()
    refusal = run.sweep(ALSO, expect=1)
    assert "signs of life" in refusal["said"] and set(asset_states(refusal)) >= run.ids == run.left()


def test_the_volume_was_never_seen(cloud, kube, run):
    storage.wipe(kube)
    run.kill_cluster()
    # It counts only where the cloud labels it for the cluster.
    run.sweep(ALSO, expect=3 if cloud.labels_disks else 0)
    assert run.left() == {run.disk}


def test_there_is_no_receipt(cloud, run):
    cloud.use_current_policies()
    cloud.seed_others_assets()
    cloud.destroy_machines()
    by_name = [*cloud.sweep_flags(), "--repair", "--also=volumes,machines"]
    assert "no receipt has the cluster's volumes" in run.commands().sweep(*by_name, expect=4)["cause"]
    assert run.disk in run.left()


def test_the_disk_is_marked_for_another_cluster(cloud, kube, run):
    restored = storage.provision(kube, "restored", cloud.driver, cloud.add_anothers_disk)
    run.kill_cluster()
    (disk,) = run.sweep(ALSO, expect=3)["volumes"]
    assert disk["id"] == restored.handle and "marked for the cluster c10" in disk["blockedBy"]


def test_a_restored_volume_whose_disk_is_on_another_clusters_machine(cloud, kube, run):
    restored = cloud.disk_of(cloud.volume("restored"))
    detach_own, detach = cloud.attach(run.disk, is_to_node=True), cloud.attach(restored, is_to_node=False)
    cloud.use_current_policies()
    plan = run.commands().teardown("--also=volumes", "--dry-run", expect=0)
    assert plan["furtherUndeleted"] == [f"PersistentVolumeClaim {kube.namespace}/data"]
    run.save_receipt()
    detach_own(), detach()
    cloud.destroy_machines()
    (disk,) = run.sweep(ALSO, expect=3)["volumes"]
    assert disk["id"] == restored and "never seen as a Node" in disk["blockedBy"]


def test_a_disk_that_is_newer_than_the_receipt(cloud, run):
    run.kill_cluster()
    time.sleep(1)  # moto tells a disk's age in whole seconds.
    later = cloud.add_disk("pvc-later", "data").lower()
    assert "newer than the receipt" in run.sweep(ALSO, expect=4)["cause"]
    assert run.left() == set() and later in cloud.assets()


def test_the_policy_changed_or_the_volume_vanished(cloud, kube, run):
    flipped, vanished = cloud.volume("flipped"), cloud.volume("vanished")
    run.save_receipt()
    kube.patch("persistentvolumes", flipped.name, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
    storage.remove(kube, "persistentvolumes", vanished.name)
    run.kill_cluster()
    states = asset_states(run.sweep(ALSO, expect=3))
    assert [states[cloud.disk_of(each)] for each in (flipped, vanished)] == ["kept", "leftOver"]
    assert run.left() == set()


def test_the_volume_points_at_a_disk_that_was_made_for_another(cloud, kube, run):
    brought = storage.provision(
        kube, "brought", cloud.driver, lambda _, claim: cloud.add_disk("pvc-other", claim)
    )
    run.kill_cluster()
    (disk,) = run.sweep(ALSO, expect=3)["volumes"]
    assert disk["id"] == cloud.disk_of(brought) and "made for that volume" in disk["blockedBy"]


def test_the_released_policy(kube, run):
    before, commands = run.cloud.assets(), run.commands()
    for report in (commands.audit(expect=0), commands.teardown("--repair", expect=0)):
        gaps = " ".join(gap["cause"] for gap in report["notListed"] if gap["category"] == "volumes")
        assert any(right in gaps for right in ("DescribeVolumes", "disks.list", "disks/read")), gaps
    command(kube, "teardown", "--context=lab", "--cancel")
    for report in (commands.audit(ALSO, expect=4), commands.teardown("--repair", ALSO, expect=4)):
        assert "cannot list the volumes" in report["cause"]
    assert run.cloud.assets() == before
    assert "deletionTimestamp" not in kube.get("persistentvolumeclaims", "data")["metadata"]


def test_half_a_listing(cloud, run):
    run.kill_cluster()
    cloud.break_listing_of_disks()
    assert "cannot list the volumes" in run.sweep(ALSO, expect=4)["cause"]
    assert run.left() == run.ids


def test_the_wrong_account(cloud, kube, run, tmp_path):
    cloud.use_current_policies()
    variables, flags = cloud.enter_wrong_account()
    Commands(kube, tmp_path, cloud.environment() | variables, *flags).teardown("--repair", ALSO, expect=4)
    assert "deletionTimestamp" not in kube.get("persistentvolumeclaims", "data")["metadata"]
