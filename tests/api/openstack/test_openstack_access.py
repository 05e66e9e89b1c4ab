"""Credentials as people have them, and tokens that see too little or too much."""

import json

import pytest

from lab.guard import command
from lab.openstack.client import PASSWORD, Client
from lab.openstack.project import Project, name_of
from lab.teardown import Commands, ids

pytestmark = pytest.mark.openstack


def orphan_group(cloud, project):
    uid = cloud.never_created("web")["metadata"]["uid"]
    description = f"Security Group for shop/web Service LoadBalancer in cluster {cloud.name}"
    return project.member.create(
        "neutron", "security-groups", name=f"lb-sg-{uid}-shop-web", description=description
    )["id"]


def test_every_kind_of_credentials(kube, cloud, project, tmp_path):
    group, member, servers = orphan_group(cloud, project), project.member, project.servers
    readers = [{"name": "reader"}]
    made = member.create(
        "keystone", f"users/{member.user}/application_credentials", name="guard", roles=readers
    )
    other = Project()
    trustee = Client(servers, f"{other.name}-member", other.name).user
    trust = member.create(
        "keystone",
        "OS-TRUST/trusts",
        trustor_user_id=member.user,
        trustee_user_id=trustee,
        project_id=project.id,
        impersonation=False,
        roles=readers,
    )
    secure = {
        "auth_url": f"https://127.0.0.1:{servers.ports['keystone-tls']}",
        "application_credential_id": made["id"],
        "application_credential_secret": made["secret"],
    }
    private = {"auth": secure, "cacert": str(servers.folder / "ca.crt")}
    mutual = private | {"auth": secure | {"auth_url": f"https://127.0.0.1:{servers.ports['keystone-mtls']}"}}
    secret = {"application_credential_secret": made["secret"]}
    clouds = {
        "private": private,
        "untrusted": {"auth": secure},
        "certified": mutual | {"cert": private["cacert"], "key": str(servers.folder / "ca.key")},
        "uncertified": mutual,
        "split": private | {"auth": {key: secure[key] for key in secure.keys() - secret.keys()}},
    }
    (folder := tmp_path / ".config/openstack").mkdir(parents=True)
    (folder / "clouds.yaml").write_text(json.dumps({"clouds": clouds}))
    (folder / "secure.yaml").write_text(json.dumps({"clouds": {"split": {"auth": secret}}}))
    of_trust = f"user-id={trustee}\npassword={PASSWORD}\ntrust-id={trust['id']}"
    of_clouds = tmp_path / "uses-clouds.conf"
    of_clouds.write_text(f"[Global]\nuse-clouds=true\ncloud=private\nclouds-file={folder}/clouds.yaml\n")
    files = [
        project.cloud_conf(tmp_path / "password.conf"),
        project.cloud_conf(tmp_path / "trust.conf", of_trust),
        of_clouds,
    ]
    ways = [{"OPENSTACK_CLOUD_CONFIG": str(path)} for path in files] + [
        {"HOME": str(tmp_path), "OS_CLOUD": name} for name in ("private", "certified", "split")
    ]
    for env in ways:
        assert ids(Commands(kube, tmp_path, env, *cloud.flags).audit(expect=3)["orphans"]) == {group}, env

    mistakes = [
        ({"HOME": str(tmp_path), "OS_CLOUD": "untrusted"}, "certificate"),
        ({"HOME": str(tmp_path), "OS_CLOUD": "uncertified"}, "Keystone: error sending request"),
        ({"HOME": str(tmp_path), "OS_CLOUD": "typo"}, "it has no cloud typo"),
        (project.environment() | {"OS_PASSWORD": "hunter2"}, "HTTP 401"),
        (project.environment() | {"OS_REGION_NAME": "Two"}, "no load-balancer endpoint in the region Two"),
    ]
    for env, cause in mistakes:
        report = Commands(kube, tmp_path, env, *cloud.flags).audit(expect=4)
        assert cause in report["cause"] and "hunter2" not in str(report)


def test_the_wrong_project_and_a_missing_role_confirm_nothing(kube, cloud, project, tmp_path):
    group = orphan_group(cloud, project)
    Commands(kube, tmp_path, project.environment(), *cloud.flags).audit(
        f"--receipt={tmp_path}/r.json", expect=3
    )
    cloud.destroy_machines()
    stranger = Project()
    for env in (
        stranger.environment(),
        stranger.environment("admin"),
        project.environment(f"observer-{project.name}"),
    ):
        for place in ([f"--receipt={tmp_path}/r.json"], cloud.sweep_flags()):
            assert Commands(kube, tmp_path, env).sweep(*place, "--repair", expect=4)["cause"]
    assert project.resources() == {group}


def test_an_administrator_sees_only_the_clusters_project(kube, cloud, project):
    """Another project has a cluster of the same name, on the pages that Octavia's links would lead to."""
    other, name = Project().with_network(), name_of(cloud.name, cloud.never_created("web"))
    own, theirs = project.add_balancer(name, []), other.add_balancer(name, [])
    their_group, by_hand = orphan_group(cloud, other), project.add_balancer("by hand", [])
    project.switch("short-pages")
    done = command(kube, "repair", "--orphans", "--yes", *cloud.flags, env=project.environment("admin"))
    assert own.balancer in done.stdout and theirs.balancer not in done.stdout
    assert (project.resources(), other.resources()) == (by_hand.ids, theirs.ids | {their_group})
