"""The cloud controller manager's frontends, in the Resource Manager simulator."""

from collections.abc import Callable
from functools import partial

from lab.conformance.cloud import IGNORE, Balancer, Cloud, Tagger
from lab.kube import Json, Kube
from lab.released.rights import enforce_on_azure, use_current_policies
from simulators import azure
from simulators.azure.ids import OTHER_SUBSCRIPTION, SUBSCRIPTION, group_id, resource_id


class Azure(Cloud):
    unmet = {"deletion_protection": "Azure has locks instead, and refuses the write itself."}

    def __init__(self, kube: Kube, cloud: azure.AzureSimulator) -> None:
        super().__init__(kube)
        enforce_on_azure(cloud)
        self.simulator = cloud
        self._cloud, self._cluster = cloud, azure.AzureCluster(cloud)
        kube.create("nodes", self._cluster.nodes[0])
        self._add_balancer("kubernetes")

    def _add_balancer(self, name: str, members: list[str] | None = None) -> None:
        """Its pool has the Node, or these addresses. An outbound frontend keeps any other from being last."""
        balancer, address = (
            resource_id("loadBalancers", name),
            azure.add_public_ip(self._cloud, f"{name}-out"),
        )
        azure.add_frontend(self._cloud, balancer, "outbound", public_ip=address["id"])
        if members:
            azure.add_ip_pool(self._cloud, balancer, name, self._cluster.network, members)
            return
        with self._cloud.edit(balancer) as resource:
            resource["properties"]["backendAddressPools"].append({"name": name})
        with self._cloud.edit(resource_id("networkInterfaces", "node-0-nic")) as interface:
            configuration = interface["properties"]["ipConfigurations"][0]["properties"]
            configuration["loadBalancerBackendAddressPools"] = [
                {"id": f"{balancer}/backendAddressPools/{name}"}
            ]

    def environment(self) -> dict[str, str]:
        place = {
            "AZURE_RESOURCE_MANAGER_ENDPOINT": self._cloud.https_url,
            "AZURE_SUBSCRIPTION_ID": SUBSCRIPTION,
        }
        return self._cluster.client_environment("writer") | place

    def use_current_policies(self) -> None:
        use_current_policies(self._cloud)

    def sweep_flags(self) -> list[str]:
        return ["--cluster-name=kubernetes", f"--azure-resource-group={self._cluster.group}"]

    def resources(self) -> set[str]:
        items = self._cloud.resources("publicIPAddresses")
        items += self._cloud.children("loadBalancers", "frontendIPConfigurations")
        items += self._cloud.children("networkSecurityGroups", "securityRules")
        return {item["id"].lower() for item in items}

    def seed(self, item: Json) -> Balancer:
        return self._frontend("kubernetes", item)

    def _frontend(self, cluster: str, item: Json) -> Balancer:
        cloud, metadata, balancer = self._cloud, item["metadata"], resource_id("loadBalancers", cluster)
        stem = ("a" + metadata["uid"].replace("-", ""))[:32]
        tags = {
            "k8s-azure-service": f"{metadata['namespace']}/{metadata['name']}",
            "k8s-azure-cluster-name": cluster,
        }
        ip = azure.add_public_ip(cloud, f"{cluster}-{stem}", tags=tags)
        address, group = ip["properties"]["ipAddress"], self._cluster.security_group
        frontend = azure.add_frontend(cloud, balancer, stem, public_ip=ip["id"], rules=[f"{stem}-TCP-80"])
        self._point_at(frontend["id"], cluster)
        rule = azure.add_security_rule(cloud, group, f"{stem}-TCP-80-Internet", [address])
        ids = [each["id"].lower() for each in (ip, frontend, rule)]
        taggers: dict[str, Tagger] = {
            ids[0]: partial(cloud.set_tags, ip["id"], tags | {IGNORE: ""}),
            ids[2]: partial(cloud.set_tags, group, {IGNORE: ""}),
            # This comes last, as it covers all that later Services get.
            ids[1]: partial(cloud.set_tags, balancer, {IGNORE: ""}),
        }
        return Balancer(address, ids[1], set(ids), taggers)

    def _point_at(self, frontend: str, pool: str) -> None:
        balancer, _, stem = frontend.rsplit("/", 2)
        with self._cloud.edit(balancer) as resource:
            for rule in resource["properties"]["loadBalancingRules"]:
                if rule["name"].startswith(stem):
                    rule["properties"]["backendAddressPool"] = {
                        "id": f"{resource['id']}/backendAddressPools/{pool}"
                    }

    def seed_under_another_name(self, item: Json) -> Balancer:
        self._add_balancer("other")
        return self._frontend("other", item)

    def add_namesake(self, item: Json) -> None:
        self._add_balancer("c10", ["10.241.0.9"])
        self._frontend("c10", self.never_created(item["metadata"]["name"]))

    def add_users_own(self, item: Json) -> None:
        name = item["metadata"]["name"]
        ip = azure.add_public_ip(self._cloud, name, tags={"k8s-azure-cluster-name": "kubernetes"})
        azure.add_frontend(self._cloud, self._cluster.load_balancer, name, public_ip=ip["id"], rules=[name])

    def serve_stranger(self, balancer: Balancer) -> None:
        azure.add_ip_pool(
            self._cloud, self._cluster.load_balancer, "legacy", self._cluster.network, ["10.241.0.9"]
        )
        self._point_at(balancer.front, "legacy")

    def destroy_machines(self) -> None:
        self._cluster.destroy_machines()

    def register(self) -> Callable[[], object]:
        managed = resource_id("managedClusters", "aks", "clusters")
        self._cloud.put(managed, {"properties": {"nodeResourceGroup": self._cluster.group}})
        return partial(self._cloud.delete, managed)

    def leave_traces(self) -> Callable[[], object]:
        pool = f"{self._cluster.load_balancer}/backendAddressPools/kubernetes"
        return partial(
            self._cloud.delete, azure.add_scale_set(self._cloud, "workers", pool, capacity=0)["id"]
        )

    def break_listing(self) -> None:
        self._cloud.api.empty_first_page = True
        self._cloud.faults.fail_second_page(path="loadBalancers")

    def throttle_once(self) -> Callable[[], int]:
        fault = self._cloud.faults.fail(429, path="loadBalancers", times=1)
        return lambda: fault.hits

    def enter_wrong_account(self) -> tuple[dict[str, str], list[str]]:
        self._cloud.add_group(self._cluster.group, subscription=OTHER_SUBSCRIPTION)
        return {"AZURE_SUBSCRIPTION_ID": OTHER_SUBSCRIPTION}, []

    def ignore_container(self) -> None:
        # The released role may not read a group.
        self.use_current_policies()
        self._cloud.set_tags(group_id(self._cluster.group), {IGNORE: ""})
