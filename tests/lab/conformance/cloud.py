"""The fixtures that a provider must supply."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import ClassVar

from lab.kube import Json, Kube, service

IGNORE = "cloudhold-ignore"

Tagger = Callable[[], object]


@dataclass
class Balancer:
    """What a controller made for one Service. Ids are those that cloudhold reports."""

    address: str
    #: The resource that has the address and takes the traffic.
    front: str
    resources: set[str]
    #: For each resource that can carry a tag, how to give it the ignore tag.
    taggers: dict[str, Tagger] = field(default_factory=dict)


class Cloud(ABC):
    """A living cluster with one Node and no controller. cloudhold has the released repair policy."""

    #: The scenarios that it cannot meet, each with the reason.
    unmet: ClassVar[Mapping[str, str]] = {}
    #: What a command or the guard must be told about the living cluster.
    flags: tuple[str, ...] = ()
    #: An address of this cloud that no listing shows.
    address_elsewhere = "203.0.113.200"
    #: The kind of object that asks for the load balancers.
    resource = "services"

    def __init__(self, kube: Kube) -> None:
        self.kube = kube

    def service(self, name: str) -> Json:
        return service(name)

    def idle_object(self, name: str) -> Json:
        """One of the same kind that asks this cloud for nothing."""
        return service(name, type="ClusterIP")

    def publish(self, name: str, address: str) -> None:
        entry = {"hostname" if address[-1].isalpha() else "ip": address}
        self.kube.patch("services", f"{name}/status", {"status": {"loadBalancer": {"ingress": [entry]}}})

    def provision(self, name: str) -> tuple[Json, Balancer]:
        item = self.kube.create(self.resource, self.service(name))
        balancer = self.seed(item)
        self.publish(name, balancer.address)
        return item, balancer

    def never_created(self, name: str) -> Json:
        """A Service that this API server has never had."""
        item = self.service(name)
        item["metadata"] |= {"namespace": self.kube.namespace, "uid": str(uuid.uuid4())}
        return item

    @abstractmethod
    def environment(self) -> dict[str, str]: ...

    @abstractmethod
    def use_current_policies(self) -> None: ...

    @abstractmethod
    def sweep_flags(self) -> list[str]:
        """They say where the cluster was."""

    @abstractmethod
    def resources(self) -> set[str]: ...

    @abstractmethod
    def seed(self, item: Json) -> Balancer:
        """It sends traffic to the Node."""

    @abstractmethod
    def seed_under_another_name(self, item: Json) -> Balancer:
        """By a controller that has another name for the cluster."""

    @abstractmethod
    def add_namesake(self, item: Json) -> None:
        """A second cluster in the same network, with a load balancer for a Service of the same name."""

    @abstractmethod
    def add_users_own(self, item: Json) -> None:
        """Resources made by hand, with names or tags that mention the cluster or the Service."""

    @abstractmethod
    def serve_stranger(self, balancer: Balancer) -> None:
        """It also sends traffic to a machine that exists and is no Node."""

    @abstractmethod
    def destroy_machines(self) -> None: ...

    @abstractmethod
    def register(self) -> Callable[[], object]:
        """Puts the cluster in the cloud's list of managed clusters. Returns how to take it out."""

    @abstractmethod
    def break_listing(self) -> None:
        """A listing of load balancers fails after its first page."""

    @abstractmethod
    def throttle_once(self) -> Callable[[], int]:
        """The next listing of load balancers is refused as this cloud does it. Returns how to count that."""

    @abstractmethod
    def enter_wrong_account(self) -> tuple[dict[str, str], list[str]]:
        """The variables and flags of a user who points cloudhold at an account that is real and empty."""

    def leave_traces(self) -> Callable[[], object]:
        """What a managed cluster keeps in the account while it has no machines. Returns how to remove it."""
        raise NotImplementedError

    def ignore_container(self) -> None:
        """Tags what the load balancers are in."""
        raise NotImplementedError

    def protect(self, balancer: Balancer) -> None:
        raise NotImplementedError
