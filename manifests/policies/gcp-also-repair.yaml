title: cloudhold also repair
description: Lets cloudhold list a cluster's disks and network, and delete disks and routes.
stage: GA
includedPermissions:
  - compute.disks.delete
  - compute.disks.get
  - compute.disks.list
  - compute.networkAttachments.list
  - compute.networks.list
  - compute.packetMirrorings.list
  - compute.routers.list
  - compute.routes.delete
  - compute.routes.get
  - compute.routes.list
  - compute.serviceAttachments.list
  - compute.snapshots.list
  - compute.subnetworks.list
  - compute.targetInstances.list
  - compute.targetVpnGateways.list
  - compute.vpnGateways.list
