"""Azure Resource Manager, and a stand-in for the Application Gateway ingress controller.

Load balancers need no stand-in: `AzureCluster` points Kubernetes' own service controller at the simulator.
Error codes that the service controller does not know by name are plausible, not recorded from Azure.
"""

from .cluster import AzureCluster
from .gateway_controller import INGRESS_CLASS, GatewayController
from .identity import Credential
from .ids import GROUP, LOCATION, SUBSCRIPTION, TENANT, resource_id
from .seeds import (
    add_application_gateway,
    add_frontend,
    add_private_link_service,
    add_public_ip,
    add_scale_set,
    add_security_rule,
)
from .simulator import AzureSimulator

__all__ = [
    "GROUP",
    "INGRESS_CLASS",
    "LOCATION",
    "SUBSCRIPTION",
    "TENANT",
    "AzureCluster",
    "AzureSimulator",
    "Credential",
    "GatewayController",
    "add_application_gateway",
    "add_frontend",
    "add_private_link_service",
    "add_public_ip",
    "add_scale_set",
    "add_security_rule",
    "resource_id",
]
