"""Starts the real Keystone, Neutron and Octavia on MySQL, and runs a command beside them.

Usage: python -m lab.openstack.servers COMMAND...

Only Nova and Magnum are stand-ins. Octavia's machines are its own no-op drivers, so no traffic flows.
"""

import base64
import contextlib
import getpass
import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import tools
from lab.openstack.client import FOLDER_VARIABLE, PASSWORD, REGION, Client, Servers
from lab.process import Process, free_port, run
from simulators.common.listener import Listener
from simulators.common.messages import Request, Response

_SERVICES = ("keystone", "neutron", "octavia")
_PATIENCE = 600


def _configure(servers: Servers) -> None:
    folder, keystone = servers.folder, servers.url("keystone")
    account = {"auth_type": "password", "auth_url": keystone, "username": "admin", "password": PASSWORD}
    account |= {"project_name": "admin", "user_domain_id": "default", "project_domain_id": "default"}
    paste = tools.program("openstack", "python").parents[1] / "etc/neutron/api-paste.ini"
    unused = (
        "dhcp_agent_notification",
        "router_auto_schedule",
        "notify_nova_on_port_status_changes",
        "notify_nova_on_port_data_changes",
    )
    own: dict[str, dict[str, dict[str, object]]] = {
        "keystone": {
            "cache": {"backend": "dogpile.cache.memory"},
            "identity": {"password_hash_rounds": 4},
            "token": {"expiration": 86400},
            "fernet_tokens": {"key_repository": folder / "keys"},
            "fernet_receipts": {"key_repository": folder / "keys"},
        },
        "neutron": {
            "DEFAULT": {
                "core_plugin": "ml2",
                "service_plugins": "router",
                "api_paste_config": paste,
                **dict.fromkeys(unused, False),
            },
            "ml2": {
                "type_drivers": "local",
                "project_network_types": "local",
                "extension_drivers": "port_security",
            },
            "quotas": {"quota_security_group": -1, "quota_security_group_rule": -1, "quota_port": -1},
        },
        "octavia": {
            "oslo_messaging": {"topic": "octavia"},
            "controller_worker": {
                **{f"{part}_driver": f"{part}_noop_driver" for part in ("amphora", "compute", "image")},
                "network_driver": "allowed_address_pairs_driver",
                "client_ca": folder / "ca.crt",
            },
            "certificates": {
                "cert_manager": "noop_cert_manager",
                "ca_certificate": folder / "ca.crt",
                "ca_private_key": folder / "ca.key",
            },
        },
    }
    for service, sections in own.items():
        common: dict[str, dict[str, object]] = {
            "DEFAULT": {"transport_url": "fake:/", "state_path": folder},
            "database": {"connection": f"mysql+pymysql://root@/{service}?unix_socket={folder}/db.sock"},
            "oslo_concurrency": {"lock_path": folder},
            "keystone_authtoken": {"www_authenticate_uri": keystone, "interface": "public", **account},
            "service_auth": {**account},
        }
        lines = []
        for name, settings in [*common.items(), *sections.items()]:
            lines += [f"[{name}]", *(f"{key} = {value}" for key, value in settings.items())]
        (folder / f"{service}.conf").write_text("\n".join(lines))
    (folder / "keys").mkdir(0o700)
    (folder / "keys/0").write_bytes(base64.urlsafe_b64encode(os.urandom(32)))
    subject = ["-subj", "/CN=lab", "-addext", "subjectAltName=IP:127.0.0.1"]
    run(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "rsa:2048",
            "-nodes",
            *subject,
            "-keyout",
            folder / "ca.key",
            "-out",
            folder / "ca.crt",
        ]
    )


def _start_database(folder: Path) -> Process:
    (folder / "db.sql").write_text(
        "".join(f"create database {it} character set utf8mb3;\n" for it in _SERVICES)
    )
    options = [
        f"--user={getpass.getuser()}",
        f"--datadir={folder}/db",
        f"--socket={folder}/db.sock",
        "--skip-networking",
        "--skip-log-bin",
    ]
    # Nothing has to outlast a crash.
    options += [
        "--performance-schema=OFF",
        "--innodb-redo-log-capacity=8M",
        "--innodb-flush-log-at-trx-commit=0",
        "--innodb-flush-method=nosync",
    ]
    mysqld: list[str | Path] = [tools.program("mysql", "mysqld"), "--no-defaults", *options]
    run([*mysqld, "--initialize-insecure", f"--init-file={folder}/db.sql"])
    database = Process([*mysqld, "--mysqlx=OFF"], folder / "db.log")
    database.wait_until(lambda: "ready for connections" in database.output(), "MySQL")
    return database


def _migrate(servers: Servers, service: str) -> None:
    bootstrap = [
        "bootstrap",
        f"--bootstrap-password={PASSWORD}",
        f"--bootstrap-region-id={REGION}",
        f"--bootstrap-public-url={servers.url('keystone')}",
    ]
    program, steps = {
        "keystone": ("keystone-manage", [["db_sync"], bootstrap]),
        "neutron": ("neutron-db-manage", [["upgrade", "heads"]]),
        "octavia": ("octavia-db-manage", [["upgrade", "head"]]),
    }[service]
    for step in steps:
        run(
            [tools.program("openstack", program), f"--config-file={servers.folder}/{service}.conf", *step],
            timeout=_PATIENCE,
        )


def _stand_in(folder: Path, request: Request) -> Response:
    """Magnum lists a cluster for each file. Nova is asked only for the node's security group."""
    if request.path.endswith("/v1/clusters"):
        names = [path.name.removeprefix("magnum-") for path in folder.glob("magnum-*")]
        return Response(body={"clusters": [{"uuid": name, "name": "managed"} for name in names]})
    return Response(body={"servers": [{"name": "node", "security_groups": [{"name": "nodes"}]}]})


def start(folder: Path, cleanup: contextlib.ExitStack) -> None:
    servers = Servers(folder, {name: free_port() for name in (*_SERVICES, "keystone-tls", "keystone-mtls")})
    (folder / "ports.json").write_text(json.dumps(servers.ports))
    (folder / "writes").touch()
    _configure(servers)
    cleanup.callback(_start_database(folder).stop)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda service: _migrate(servers, service), _SERVICES))
    started = {}
    for service in _SERVICES:
        ports = [str(port) for name, port in servers.ports.items() if name.startswith(service)]
        program = [tools.program("openstack", "python"), Path(__file__).with_name("serve.py")]
        started[service] = Process(
            ["env", f"--chdir={folder}", *program, service, *ports],
            folder / f"{service}.log",
            {"TMPDIR": str(folder)},
        )
        cleanup.callback(started[service].stop, signal.SIGKILL)
    started["keystone"].wait_until(lambda: Client(servers, "admin", "admin"), "Keystone", _PATIENCE)
    admin, stand_in = Client(servers, "admin", "admin"), Listener(lambda request: _stand_in(folder, request))
    cleanup.callback(stand_in.stop)
    urls = {"network": servers.root("neutron"), "load-balancer": servers.root("octavia")}
    for kind, url in (urls | {"compute": stand_in.url, "container-infra": f"{stand_in.url}/v1"}).items():
        service = admin.create("keystone", "services", type=kind)["id"]
        admin.create(
            "keystone", "endpoints", service_id=service, interface="public", region_id=REGION, url=f"{url}/"
        )
    started["neutron"].wait_until(lambda: admin.call("GET", "neutron", "networks"), "Neutron", _PATIENCE)
    started["octavia"].wait_until(lambda: admin.call("GET", "octavia", "loadbalancers"), "Octavia", _PATIENCE)
    public = admin.create("neutron", "networks", **{"name": "public", "router:external": True})["id"]
    admin.create("neutron", "subnets", network_id=public, ip_version=4, cidr="198.18.0.0/16")


def main(command: list[str]) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="cloudhold-openstack-")))
        print("Starting Keystone, Neutron and Octavia, which takes about two minutes.", flush=True)
        start(folder, cleanup)
        return subprocess.call(command, env=os.environ | {FOLDER_VARIABLE: str(folder)})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
