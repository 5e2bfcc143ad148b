"""A cluster's storage, and the volumes that count against each node's attach limits."""

from collections import defaultdict
from collections.abc import Iterable

from netcost.caching import cached_property
from netcost.model.storage import CSINode, PersistentVolume, VolumeAttachment
from netcost_scheduler.cache.cluster import Cluster
from netcost_scheduler.cache.free_volumes import FreeVolumes
from netcost_scheduler.cache.pods import PodInfo
from netcost_scheduler.cache.storage import Disk, Storage, disk_of


class Volumes:
    def __init__(self, cluster: Cluster) -> None:
        self._objects, self._occupancy = cluster.platform.objects, cluster.occupancy
        self.storage = Storage(self._objects, cluster.nodes)
        self._lingering = self._attached_for_no_pod()

    @staticmethod
    def of(cluster: Cluster) -> "Volumes":
        """Ask before any eviction: the volume of a pod that goes later will be detached."""
        return cluster.platform.keep(Volumes, lambda: Volumes(cluster))

    @cached_property
    def limits(self) -> dict[str, dict[str, int]]:
        """By node and driver."""
        return {
            name: {
                driver.name: driver.allocatable.count
                for driver in node.spec.drivers or ()
                if driver.allocatable and driver.allocatable.count is not None
            }
            for name, node in self._objects.by_name(CSINode).items()
        }

    def free(self) -> FreeVolumes:
        """With the pods that have a node just now."""
        users = map(self._occupancy.using_claim, self.storage.unbound_claims)
        return FreeVolumes(self.storage, {p.key: p for pods in users for p in pods}.values())

    def mounted(self, node: str) -> set[Disk]:
        return self.disks(self._occupancy.on_node(node))

    def attached(self, node: str) -> set[Disk]:
        return self.mounted(node).union(self._lingering.get(node, ()))

    def disks(self, pods: Iterable[PodInfo]) -> set[Disk]:
        return {disk for pod in pods for disk in self.storage.disks(pod.pod)}

    def _attached_for_no_pod(self) -> dict[str, set[Disk]]:
        objects, lingering = self._objects, defaultdict[str, set[Disk]](set)
        volumes = objects.by_name(PersistentVolume) if objects[VolumeAttachment] else {}
        for attachment in objects[VolumeAttachment]:
            volume = volumes.get(attachment.spec.source.persistent_volume_name)
            if volume and (disk := disk_of(volume)):
                lingering[attachment.spec.node_name].add(disk)
        return {n: found - self.mounted(n) for n, found in lingering.items()}
