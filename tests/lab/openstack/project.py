"""A new project on the running servers, with a cluster's network in it.

cloud-provider-openstack and the ingress controller cannot run here. Their names, tags and descriptions are
seeded by hand, as their source gives them.
"""

import uuid
from dataclasses import dataclass
from pathlib import Path

from lab.kube import Json
from lab.openstack.client import PASSWORD, REGION, Client, Servers
from lab.process import eventually


@dataclass
class Seeded:
    balancer: str
    port: str
    address: str
    floating_ip: str = ""
    security_group: str = ""

    @property
    def ids(self) -> set[str]:
        return {self.balancer, self.port, self.floating_ip, self.security_group} - {""}


class Project:
    def __init__(self) -> None:
        self.servers, self.name = Servers.running(), f"p{uuid.uuid4().hex[:12]}"
        self.admin = Client(self.servers, "admin", "admin")
        self.id = self.admin.create("keystone", "projects", name=self.name, domain_id="default")["id"]
        self.member = Client(self.servers, self.add_user("member"), self.name)
        self.subnet = self.network = self.public = ""
        self._has_router = False

    def add_user(self, role: str) -> str:
        name = f"{self.name}-{role}"
        user = self.admin.create("keystone", "users", name=name, password=PASSWORD, domain_id="default")["id"]
        found = self.admin.items("keystone", f"roles?name={role}") or [
            self.admin.create("keystone", "roles", name=role)
        ]
        self.admin.call("PUT", "keystone", f"projects/{self.id}/users/{user}/roles/{found[0]['id']}")
        return name

    def environment(self, role: str = "member") -> dict[str, str]:
        if role != "member":
            self.add_user(role)
        user = {"OS_USERNAME": f"{self.name}-{role}", "OS_PASSWORD": PASSWORD, "OS_PROJECT_NAME": self.name}
        return user | {"OS_AUTH_URL": self.servers.url("keystone")}

    def with_network(self) -> "Project":
        self.network = self.member.create("neutron", "networks", name="nodes")["id"]
        self.subnet = self.member.create(
            "neutron", "subnets", network_id=self.network, ip_version=4, cidr="10.0.0.0/24"
        )["id"]
        self.public = self.member.items("neutron", "networks?name=public")[0]["id"]
        return self

    def route(self) -> None:
        """A floating IP needs it."""
        if not self._has_router:
            router = self.member.create(
                "neutron", "routers", external_gateway_info={"network_id": self.public}
            )["id"]
            self.member.call(
                "PUT", "neutron", f"routers/{router}/add_router_interface", {"subnet_id": self.subnet}
            )
            self._has_router = True

    def add_machine(self) -> Json:
        """Returns its port, which is all that Neutron knows of it."""
        device = {"device_owner": "compute:nova", "device_id": str(uuid.uuid4())}
        return self.admin.create("neutron", "ports", network_id=self.network, project_id=self.id, **device)

    def cloud_conf(self, path: Path, credentials: str = "") -> Path:
        credentials = (
            credentials
            or f"username={self.name}-member\npassword={PASSWORD}\ntenant-id={self.id}\ndomain-id=default"
        )
        balancers = "use-octavia=true\nmanage-security-groups=true\n"
        balancers += f"subnet-id={self.subnet}\nfloating-network-id={self.public}"
        path.write_text(
            f'[Global]\nauth-url="{self.servers.url("keystone")}"\nregion={REGION}\n{credentials}\n[LoadBalancer]\n{balancers}\n'
        )
        return path

    def switch(self, fault: str, subject: str = "") -> Path:
        """Switches a fault of serve.py on. Deleting the file switches it off."""
        (path := self.servers.folder / f"{fault}-{subject or self.id}").touch()
        return path

    def writes_to(self, ids: set[str]) -> list[str]:
        """Those that cloudhold has sent."""
        lines = (self.servers.folder / "writes").read_text().splitlines()
        return [line for line in lines if any(identifier in line for identifier in ids)]

    def resources(self) -> set[str]:
        """The ids of all that load balancing makes."""
        found = self.member.items("octavia", "loadbalancers") + self.member.items("neutron", "floatingips")
        ports = self.member.items("neutron", "ports?device_owner=Octavia")
        # Those of Octavia's own machines are no part of what a controller asks for.
        found += [port for port in ports if "-vrrp-" not in port["name"]]
        groups = self.member.items("neutron", "security-groups")
        return {it["id"] for it in found + [it for it in groups if it["name"] not in ("default", "nodes")]}

    def balancer(self, identifier: str) -> Json:
        return dict(self.member.call("GET", "octavia", f"loadbalancers/{identifier}")["loadbalancer"])

    def settle(self, balancer: str) -> None:
        eventually(
            lambda: self.balancer(balancer)["provisioning_status"] == "ACTIVE", "the load balancer", 180
        )

    def _listener(self, name: str, port: int, machines: list[Json]) -> Json:
        members = [
            {"address": address_of(it), "protocol_port": 30080, "subnet_id": self.subnet} for it in machines
        ]
        pool = {
            "name": f"pool_0_{name}",
            "protocol": "TCP",
            "lb_algorithm": "ROUND_ROBIN",
            "members": members,
        }
        return {
            "name": f"listener_0_{name}",
            "protocol": "TCP",
            "protocol_port": port,
            "tags": [name],
            "default_pool": pool,
        }

    def add_balancer(self, name: str, machines: list[Json]) -> Seeded:
        parts = {"listeners": [self._listener(name, 80, machines)]} if machines else {}
        tags = [name] if name.startswith("kube_service_") else []
        made = self.member.create(
            "octavia", "loadbalancers", name=name, tags=tags, vip_subnet_id=self.subnet, **parts
        )
        self.settle(made["id"])
        return Seeded(made["id"], made["vip_port_id"], made["vip_address"])

    def join(self, balancer: str, name: str, port: int, machines: list[Json]) -> None:
        """Another Service comes to share the load balancer."""
        fields = self._listener(name, port, machines)
        pool = fields.pop("default_pool")
        listener = self.member.create("octavia", "listeners", loadbalancer_id=balancer, **fields)
        self.settle(balancer)
        members = pool.pop("members")
        made = self.member.create("octavia", "pools", listener_id=listener["id"], **pool)
        self.settle(balancer)
        self.member.call("PUT", "octavia", f"pools/{made['id']}/members", {"members": members})
        self.settle(balancer)
        self.tag_balancer(balancer, name)

    def tag_balancer(self, balancer: str, tag: str) -> None:
        tags = [*self.balancer(balancer)["tags"], tag]
        self.member.call("PUT", "octavia", f"loadbalancers/{balancer}", {"loadbalancer": {"tags": tags}})
        self.settle(balancer)

    def add_floating_ip(self, seeded: Seeded, description: str) -> None:
        self.route()
        made = self.member.create(
            "neutron",
            "floatingips",
            floating_network_id=self.public,
            port_id=seeded.port,
            description=description,
        )
        seeded.floating_ip, seeded.address = made["id"], made["floating_ip_address"]

    def seed_service(self, cluster: str, item: Json, machines: list[Json], is_public: bool = False) -> Seeded:
        namespace, name, uid = (item["metadata"][key] for key in ("namespace", "name", "uid"))
        seeded = self.add_balancer(name_of(cluster, item), machines)
        description = f"Security Group for {namespace}/{name} Service LoadBalancer in cluster {cluster}"
        group = self.member.create(
            "neutron", "security-groups", name=f"lb-sg-{uid}-{namespace}-{name}", description=description
        )
        seeded.security_group = group["id"]
        for machine in machines:
            path = f"ports/{machine['id']}"
            groups = [*self.member.call("GET", "neutron", path)["port"]["security_groups"], group["id"]]
            self.member.call("PUT", "neutron", path, {"port": {"security_groups": groups}})
        if is_public:
            self.add_floating_ip(
                seeded,
                f"Floating IP for Kubernetes external service {namespace}/{name} from cluster {cluster}",
            )
        return seeded

    def delete_balancer(self, balancer: str) -> None:
        self.member.call("DELETE", "octavia", f"loadbalancers/{balancer}?cascade=true")
        eventually(lambda: balancer not in self.resources(), "the load balancer to go", 180)


def name_of(cluster: str, item: Json) -> str:
    return f"kube_{item['kind'].lower()}_{cluster}_{item['metadata']['namespace']}_{item['metadata']['name']}"


def address_of(machine: Json) -> str:
    return str(machine["fixed_ips"][0]["ip_address"])


def node(machine: Json) -> Json:
    status = {
        "addresses": [{"type": "InternalIP", "address": address_of(machine)}],
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    return {
        "metadata": {"name": "node"},
        "spec": {"providerID": f"openstack:///{machine['device_id']}"},
        "status": status,
    }
