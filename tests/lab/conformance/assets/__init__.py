"""The fixtures for a cluster's disks, machines and network, on each cloud that lists them."""
