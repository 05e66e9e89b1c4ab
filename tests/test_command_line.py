"""Bad flags are refused before anything is touched, naming the flag."""

import json
import shutil

import pytest

from lab import tools
from lab.process import run


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        (["run", "--grace=5"], "--grace"),
        (["run", "--settle=-1s"], "--settle"),
        (["run", "--refresh=0s"], "--refresh"),
        (["run", "--release-after=soon"], "--release-after"),
        (["run", "--provider=nimbus"], "--provider"),
        (["run", "--cluster-name=c*"], "--cluster-name"),
        (["run", "--aws-vpc-id=subnet-1"], "--aws-vpc-id"),
        (["run", "--listen=99999"], "--listen"),
        (["run", "--admin-listen=somewhere"], "--admin-listen"),
        (["run", "--webhook-url=http://127.0.0.1"], "--webhook-url"),
        (["run", "--cert-dir=no-such-folder"], "--cert-dir"),
        (["run", "--repair-limit=0"], "--repair-limit"),
        (["run", "--repair", "--dry-run"], "--dry-run"),
        (["why", "web"], "KIND/NAME"),
        (["why", "pod/web"], "KIND/NAME"),
        (["why", "svc/../secrets"], "KIND/NAME"),
        (["why", "svc/web", "-n", "a/b"], "--namespace"),
        (["release", "svc/web"], "--reason"),
        (["release", "svc/web", "--reason= "], "--reason"),
        (["status", "-o", "xml"], "--output"),
    ],
)
def test_a_bad_flag_is_wrong_usage(arguments, named):
    assert named in run([tools.cloudhold(), *arguments], expect=2).stderr


def test_a_bad_variable_names_its_flag():
    assert "--grace" in run([tools.cloudhold(), "run"], {"CLOUDHOLD_GRACE": "long"}, expect=2).stderr


def test_a_missing_or_broken_kubeconfig_is_named(tmp_path):
    assert "no cluster is configured" in run([tools.cloudhold(), "status"], expect=1).stderr
    (tmp_path / "config").write_text("clusters: [")
    assert (
        "--kubeconfig"
        in run([tools.cloudhold(), "status", "--kubeconfig", tmp_path / "config"], expect=1).stderr
    )


def test_it_works_as_a_kubectl_plugin(tmp_path):
    shutil.copy(tools.cloudhold(), tmp_path / "kubectl-cloudhold")
    kubectl = tools.program("kubernetes-1.34", "kubectl")
    assert "KIND/NAME" in run([kubectl, "cloudhold", "why", "--help"], {"PATH": str(tmp_path)}).stdout


def test_a_broken_kubeconfig_is_not_quoted(tmp_path):
    path = tmp_path / "config"
    path.write_text("users:\n- name: me\n  user: {token: s3cret\n")
    for flags in ([], ["--kubeconfig", path], ["--context=any"]):
        said = run([tools.cloudhold(), "status", *flags], {"KUBECONFIG": str(path)}, expect=1).stderr
        assert "s3cret" not in said
        assert f"{path} is not a valid kubeconfig (line " in said


def test_a_failing_exec_plugin_does_not_get_its_token_printed(tmp_path):
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", 'echo "$TOKEN"; echo please sign in >&2; exit 7'],
        "env": [{"name": "TOKEN", "value": "hunter2"}],
        "interactiveMode": "Never",
    }
    config = {
        "current-context": "lab",
        "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "me"}}],
        "clusters": [{"name": "lab", "cluster": {"server": "https://127.0.0.1:1"}}],
        "users": [{"name": "me", "user": {"exec": plugin}}],
    }
    (path := tmp_path / "kubeconfig").write_text(json.dumps(config))
    said = run([tools.cloudhold(), "status", f"--kubeconfig={path}"], expect=1).stderr
    assert "hunter2" not in said and "exec plugin failed (exit status: 7)" in said
