"""cloud-provider-openstack's internal load balancers, seeded in the real Octavia and Neutron."""

from collections.abc import Callable
from functools import partial

from lab.conformance.cloud import IGNORE, Balancer, Cloud, Tagger
from lab.kube import Json, Kube
from lab.openstack.project import Project, address_of, node


class OpenStack(Cloud):
    unmet = {
        "ignore_tag_on_the_container": "A load balancer need not be in one of the project's own networks.",
        "deletion_protection": "OpenStack has none.",
        "no_machines_under_the_released_policy": "No release had fewer rights than the role reader.",
    }

    def __init__(self, kube: Kube) -> None:
        super().__init__(kube)
        self.project = Project().with_network()
        # The stand-in for Magnum has one list for all projects.
        self.name = self.project.name
        self.flags = (f"--cluster-name={self.name}",)
        self.machine = self.project.add_machine()
        kube.create("nodes", node(self.machine))

    def environment(self) -> dict[str, str]:
        return self.project.environment()

    def use_current_policies(self) -> None:
        """The roles are OpenStack's own."""

    def sweep_flags(self) -> list[str]:
        return ["--provider=openstack", *self.flags]

    def resources(self) -> set[str]:
        return self.project.resources()

    def seed(self, item: Json) -> Balancer:
        return self._seed(self.name, item, self.machine)

    def _seed(self, cluster: str, item: Json, machine: Json) -> Balancer:
        seeded = self.project.seed_service(cluster, item, [machine])
        tag_group = partial(
            self.project.member.call,
            "PUT",
            "neutron",
            f"security-groups/{seeded.security_group}/tags/{IGNORE}",
        )
        taggers: dict[str, Tagger] = {
            seeded.balancer: partial(self.project.tag_balancer, seeded.balancer, IGNORE),
            seeded.security_group: tag_group,
        }
        return Balancer(seeded.address, seeded.balancer, seeded.ids, taggers)

    def seed_under_another_name(self, item: Json) -> Balancer:
        return self._seed("other", item, self.machine)

    def add_namesake(self, item: Json) -> None:
        self._seed(f"{self.name}_0", self.never_created(item["metadata"]["name"]), self.project.add_machine())

    def add_users_own(self, item: Json) -> None:
        self.project.add_balancer(f"{self.name}-{item['metadata']['name']}", [])

    def serve_stranger(self, balancer: Balancer) -> None:
        (pool,) = self.project.balancer(balancer.front)["pools"]
        member = {"address": address_of(self.project.add_machine()), "subnet_id": self.project.subnet}
        self.project.member.create("octavia", f"pools/{pool['id']}/members", protocol_port=80, **member)
        self.project.settle(balancer.front)

    def destroy_machines(self) -> None:
        self.project.admin.call("DELETE", "neutron", f"ports/{self.machine['id']}")

    def register(self) -> Callable[[], object]:
        return self.project.switch("magnum", self.name).unlink

    def break_listing(self) -> None:
        self.project.switch("break")
        self.project.switch("short-pages")

    def throttle_once(self) -> Callable[[], int]:
        switch = self.project.switch("throttle")
        return lambda: int(not switch.exists())

    def enter_wrong_account(self) -> tuple[dict[str, str], list[str]]:
        return Project().environment(), []
