title: cloudhold also read-only
description: Lets cloudhold list a cluster's disks and network.
stage: GA
includedPermissions:
  - compute.disks.list
  - compute.networkAttachments.list
  - compute.networks.list
  - compute.packetMirrorings.list
  - compute.routers.list
  - compute.routes.list
  - compute.serviceAttachments.list
  - compute.snapshots.list
  - compute.subnetworks.list
  - compute.targetInstances.list
  - compute.targetVpnGateways.list
  - compute.vpnGateways.list
