"""The fixtures that a provider must supply."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from lab import storage
from lab.conformance.cloud import Cloud

Change = Callable[[], object]


@dataclass
class Asset:
    """One that a sweep deletes once its cluster is gone. The id is the one that cloudhold reports."""

    id: str
    category: str
    #: Gives it the ignore tag, if its kind can carry one.
    tag: Change | None = None
    #: Makes someone else use it, if its kind can be used.
    use: Change | None = None
    protect: Change | None = None


class CloudWithAssets(Cloud):
    driver: str
    #: Whether the seeded disk is marked with the cluster's name.
    labels_disks = False

    def volume(self, name: str, policy: str = "Delete") -> storage.Volume:
        return storage.provision(self.kube, name, self.driver, self.add_disk, policy)

    def disk_of(self, volume: storage.Volume) -> str:
        """The id that cloudhold reports."""
        return volume.handle

    @abstractmethod
    def add_disk(self, volume: str, claim: str) -> str:
        """As the driver makes it for this volume. Returns the handle."""

    @abstractmethod
    def add_snapshot(self, disk: str) -> str: ...

    @abstractmethod
    def attach(self, disk: str, is_to_node: bool) -> Change:
        """To one of the Nodes, or else to another cluster's machine. Returns how to detach it."""

    @abstractmethod
    def seed_assets(self) -> list[Asset]:
        """One of each kind. The first is a disk."""

    @abstractmethod
    def seed_others_assets(self) -> set[str]:
        """The same kinds in the same network, of a cluster with a similar name and made by hand."""

    @abstractmethod
    def assets(self) -> set[str]: ...

    @abstractmethod
    def break_listing_of_disks(self) -> None: ...

    @abstractmethod
    def delete_network(self) -> None:
        """After removing what an installer made. It raises the cloud's refusal."""

    def add_anothers_disk(self, volume: str, claim: str) -> str:
        """It is marked for the cluster c10."""
        raise NotImplementedError
