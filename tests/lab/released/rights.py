"""Reads the policy files, and makes the simulators refuse what they do not grant.

The released ones are the default, because users keep those when they upgrade. The AWS proxy enforces its
policies by itself.
"""

import json
from pathlib import Path

import yaml

from lab.gcp import give_roles, permissions
from lab.released import CURRENT_POLICIES, POLICIES, policy_files
from simulators import gcp
from simulators.azure import AzureSimulator
from simulators.baidu import BaiduSimulator

_POLICY_OF = {"reader": "read-only", "writer": "repair"}


def granted(path: Path) -> set[str]:
    """One line for each right. It includes any limit on the right, so a new limit counts as a loss."""
    policy = yaml.safe_load(path.read_text())
    match path.name.partition("-")[0]:
        case "aws":
            return {
                f"{rule['Effect']} {action} on {rule['Resource']} if {json.dumps(rule.get('Condition'))}"
                for rule in policy["Statement"]
                for action in rule["Action"]
            }
        case "gcp":
            return set(policy["includedPermissions"])
        case "azure":
            return set(policy["Actions"]) - set(policy.get("NotActions", []))
        case _:
            return {
                f"{rule['service']} {level}"
                for rule in policy["accessControlList"]
                if (rule["effect"], rule["region"], rule["resource"]) == ("Allow", "*", ["*"])
                for level in rule["permission"] + ["READ"] * ("FULL_CONTROL" in rule["permission"])
            }


def use_current_policies(cloud: gcp.Compute | AzureSimulator | BaiduSimulator) -> None:
    """From now on cloudhold has the rights of a user who has applied today's policies."""
    match cloud:
        case gcp.Compute():
            give_roles(cloud, CURRENT_POLICIES)
        case AzureSimulator():
            enforce_on_azure(cloud, CURRENT_POLICIES)
        case BaiduSimulator():
            enforce_on_baidu(cloud, CURRENT_POLICIES)


class _NotInRole(gcp.Fault):
    def __init__(self, token: str, compute: gcp.Compute) -> None:
        super().__init__(gcp.Failure.FORBIDDEN, token=token)
        self._roles = compute.roles

    def matches(self, request: gcp.Request) -> bool:
        if not super().matches(request):
            return False
        try:
            return not permissions(request) <= self._roles[request.token]
        except (AssertionError, KeyError):
            # `permissions` knows every kind of call that the roles allow.
            return True


def enforce_on_gcp(compute: gcp.Compute, policies: Path = POLICIES) -> None:
    """Compute's refusals last until `clear_faults`."""
    give_roles(compute, policies)
    for token in (gcp.READ_ONLY, gcp.READ_WRITE):
        compute.inject(_NotInRole(token, compute))


def enforce_on_azure(cloud: AzureSimulator, policies: Path = POLICIES) -> None:
    for credential, name in _POLICY_OF.items():
        cloud.credentials[credential].actions = set().union(
            *map(granted, policy_files("azure", name, policies))
        )


def enforce_on_baidu(cloud: BaiduSimulator, policies: Path = POLICIES) -> None:
    for credential, name in _POLICY_OF.items():
        cloud.credentials[credential].rights = granted(policies / f"baidu-{name}.json")
