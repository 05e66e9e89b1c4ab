"""Resource ids. ARM compares them without regard to case."""

from dataclasses import dataclass

SUBSCRIPTION = "11111111-1111-1111-1111-111111111111"
OTHER_SUBSCRIPTION = "33333333-3333-3333-3333-333333333333"
TENANT = "22222222-2222-2222-2222-222222222222"
OTHER_TENANT = "44444444-4444-4444-4444-444444444444"
LOCATION = "westeurope"
#: The cluster's own resource group.
GROUP = "cluster-nodes"

_COMPUTE = ("virtualMachines", "virtualMachineScaleSets", "availabilitySets", "disks", "snapshots")
_NETWORK = (
    "applicationGateways",
    "applicationSecurityGroups",
    "loadBalancers",
    "networkInterfaces",
    "networkSecurityGroups",
    "privateLinkServices",
    "publicIPAddresses",
    "virtualNetworks",
)
_PROVIDERS = (
    dict.fromkeys(_COMPUTE, "Microsoft.Compute")
    | dict.fromkeys(_NETWORK, "Microsoft.Network")
    | {"managedClusters": "Microsoft.ContainerService", "trafficControllers": "Microsoft.ServiceNetworking"}
)
#: The usual spelling of each kind, by its lower-case one.
KINDS = {kind.lower(): kind for kind in _PROVIDERS}


def provider_of(kind: str) -> str:
    return _PROVIDERS.get(kind, "Microsoft.Network")


def group_id(group: str, subscription: str = SUBSCRIPTION) -> str:
    return f"/subscriptions/{subscription}/resourceGroups/{group}"


def resource_id(kind: str, name: str, group: str = GROUP, subscription: str = SUBSCRIPTION) -> str:
    """`name` may go on to a child, as in `vnet/subnets/nodes`."""
    return f"{group_id(group, subscription)}/providers/{provider_of(kind)}/{kind}/{name}"


@dataclass(frozen=True)
class Id:
    """The parts of the id of a group, a resource or a child, or of the path of a list in a group."""

    subscription: str
    group: str
    kind: str
    name: str
    collection: str
    child: str

    @classmethod
    def parse(cls, text: str) -> "Id":
        parts = text.strip("/").split("/") + [""] * 10
        return cls(parts[1], parts[3], KINDS.get(parts[6].lower(), parts[6]), parts[7], parts[8], parts[9])

    @property
    def top(self) -> str:
        """The id of the top-level resource."""
        return resource_id(self.kind, self.name, self.group, self.subscription)

    @property
    def group_id(self) -> str:
        return group_id(self.group, self.subscription)
