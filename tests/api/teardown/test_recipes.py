"""Runs the blocks of docs/recipes.md. Whatever destroys the cluster notes the load balancers it found."""

import re
import shutil
import sys

import pytest
import yaml

from lab import tools
from lab.aws.proxy import CURRENT_REPAIR, Fault, error
from lab.guard import provision
from lab.kube import service
from lab.process import environment, run

RECIPES = dict(
    re.findall(
        r"^## ([^\n]+)\n.*?```\w+\n(.*?)```", (tools.ROOT / "docs" / "recipes.md").read_text(), re.S | re.M
    )
)
SHELL_RECIPES = ["Cluster API", "eksctl", "gcloud", "az"]
DESTROY = """#!{python}
import boto3, fcntl, os, pathlib, sys
# Terraform runs several of these at once.
lock = open(sys.argv[0])
fcntl.flock(lock, fcntl.LOCK_EX)
session = boto3.Session(region_name="us-east-1")
balancers = session.client("elb", endpoint_url="{moto}").describe_load_balancers()["LoadBalancerDescriptions"]
print(len(balancers), file=open("{folder}/destroyed", "a"))
ec2 = session.client("ec2", endpoint_url="{moto}")
ec2.terminate_instances(InstanceIds=["{instance}"])
for interface in ec2.describe_network_interfaces()["NetworkInterfaces"]:
    ec2.delete_network_interface(NetworkInterfaceId=interface["NetworkInterfaceId"])
pathlib.Path(os.environ["KUBECONFIG"]).write_text("")
"""


class Job:
    def __init__(self, kube, aws, proxy, folder):
        self.folder = folder
        shutil.copy(kube.kubeconfig, folder / "kubeconfig")
        (folder / "cloudhold").symlink_to(tools.cloudhold())
        destroy = DESTROY.format(
            python=sys.executable, moto=aws.moto.url, folder=folder, instance=aws.instance
        )
        kubectl = tools.program(tools.KUBERNETES, "kubectl")
        programs = dict.fromkeys(["destroy-cluster", "eksctl", "gcloud", "az"], destroy) | {
            "clusterctl": '#!/bin/sh\ncat "$KUBECONFIG"\n',
            "kubectl": f'#!/bin/sh\n[ "$1" = delete ] && exec destroy-cluster\nexec {kubectl} "$@"\n',
        }
        for name, text in programs.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        self.env = proxy.environment(CURRENT_REPAIR) | {
            "PATH": f"{folder}:{tools.program('tofu').parent}:{environment()['PATH']}",
            "KUBECONFIG": str(folder / "kubeconfig"),
            "CONTEXT": "lab",
            "CLOUDHOLD_GRACE": "1s",
            "CLOUDHOLD_SETTLE": "1s",
        }

    def run(self, script, expect=0):
        return run(["bash", "-c", f"cd {self.folder}\n{script}"], self.env, expect=expect)

    def found_by_destroy(self):
        log = self.folder / "destroyed"
        return log.read_text().split() if log.exists() else []


@pytest.fixture
def job(kube, aws, proxy, tmp_path):
    return Job(kube, aws, proxy, tmp_path)


def leave_a_load_balancer(kube, aws):
    aws.start_controller()
    provision(kube, service("web"))
    aws.stop_controller()


def test_every_recipe_has_a_test():
    assert list(RECIPES) == ["A CI job", "Terraform and OpenTofu", *SHELL_RECIPES]


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_ci_job(kube, aws, job, is_cancelled):
    steps = {step["name"]: step["run"] for step in yaml.safe_load(RECIPES["A CI job"]) if "run" in step}
    for name, script in steps.items():
        if name == "Test":
            leave_a_load_balancer(kube, aws)
        elif name != "Create the cluster" and not (is_cancelled and name == "Empty the cluster"):
            job.run(script)
    assert (job.found_by_destroy(), aws.moto.resources()) == (["1" if is_cancelled else "0"], set())


def test_terraform_destroys_nothing_until_teardown_has_succeeded(kube, aws, proxy, job):
    leave_a_load_balancer(kube, aws)
    (job.folder / "part").mkdir()
    provisioner = 'provisioner "local-exec" {\nwhen = destroy\ncommand = "destroy-cluster"\n}'
    (job.folder / "part" / "main.tf").write_text(f'resource "terraform_data" "it" {{\n{provisioner}\n}}\n')
    modules = [f'module "{name}" {{ source = "./part" }}' for name in ("cluster", "nodes", "iam", "network")]
    variable = 'variable "kube_context" { default = "lab" }'
    (job.folder / "main.tf").write_text("\n".join([variable, *modules, RECIPES["Terraform and OpenTofu"]]))
    job.run("tofu init && tofu apply -auto-approve")
    proxy.faults = [Fault("DescribeSecurityGroups", error(500, "InternalFailure"))]
    assert "Could not confirm" in job.run("tofu destroy -auto-approve", expect=1).stdout
    assert job.found_by_destroy() == []
    proxy.faults = []
    job.run("tofu destroy -auto-approve")
    assert (job.found_by_destroy(), aws.moto.resources()) == (["0"] * 4, set())


@pytest.mark.parametrize("name", SHELL_RECIPES)
def test_shell_recipe(kube, aws, job, name):
    leave_a_load_balancer(kube, aws)
    job.run(f"export CLOUDHOLD_GRACE=never\n{RECIPES[name]}", expect=2)
    assert job.found_by_destroy() == []
    job.run(RECIPES[name])
    assert (job.found_by_destroy(), aws.moto.resources()) == (["0"], set())
