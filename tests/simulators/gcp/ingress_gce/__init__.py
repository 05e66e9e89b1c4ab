"""A stand-in for kubernetes/ingress-gce that makes the same decisions, including those that leak.

Left out: endpoints, Events, BackendConfig and FrontendConfig, ServiceNetworkEndpointGroup objects, IPv6,
mixed protocols, deny firewalls and extra subnets.
"""

from .controller import IngressGce

__all__ = ["IngressGce"]
