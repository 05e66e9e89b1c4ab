"""Resource ids. ARM compares them without regard to case."""

from dataclasses import dataclass

SUBSCRIPTION = "11111111-1111-1111-1111-111111111111"
TENANT = "22222222-2222-2222-2222-222222222222"
LOCATION = "westeurope"
#: The cluster's own resource group.
GROUP = "cluster-nodes"

_COMPUTE = ("virtualMachines", "virtualMachineScaleSets", "availabilitySets")
_NETWORK = (
    "applicationGateways",
    "loadBalancers",
    "networkInterfaces",
    "networkSecurityGroups",
    "privateLinkServices",
    "publicIPAddresses",
    "virtualNetworks",
)
#: The usual spelling of each kind, by its lower-case one.
KINDS = {kind.lower(): kind for kind in _COMPUTE + _NETWORK}


def provider_of(kind: str) -> str:
    return "Microsoft.Compute" if kind in _COMPUTE else "Microsoft.Network"


def group_id(group: str) -> str:
    return f"/subscriptions/{SUBSCRIPTION}/resourceGroups/{group}"


def resource_id(kind: str, name: str, group: str = GROUP) -> str:
    """`name` may go on to a child, as in `vnet/subnets/nodes`."""
    return f"{group_id(group)}/providers/{provider_of(kind)}/{kind}/{name}"


@dataclass(frozen=True)
class Id:
    """The parts of the id of a resource or a child, or of the path of a list of either."""

    group: str
    kind: str
    name: str
    collection: str
    child: str

    @classmethod
    def parse(cls, text: str) -> "Id":
        parts = text.strip("/").split("/") + [""] * 10
        return cls(parts[3], KINDS.get(parts[6].lower(), parts[6]), parts[7], parts[8], parts[9])

    @property
    def top(self) -> str:
        """The id of the top-level resource."""
        return resource_id(self.kind, self.name, self.group)
