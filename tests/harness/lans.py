# SPDX-License-Identifier: Apache-2.0
"""A node's LANs, with both families, and a server that says who its client is."""

import ipaddress
import socket

from .processes import SLOWNESS
from .projects import check, service

NODE, OUTSIDE = "192.0.2.1", "192.0.2.2"
NODE6, OUTSIDE6 = "2001:db8::1", "2001:db8::2"
SECOND_LAN = ("198.51.100.1", "198.51.100.2", "2001:db8:2::1", "2001:db8:2::2")
WHO = """
mkdir -p /www/cgi-bin; hostname -i >/www/index.html
printf '#!/bin/sh\\necho; echo $$REMOTE_ADDR' >/www/cgi-bin/who; chmod +x /www/cgi-bin/who
exec httpd -f -h /www -p LISTEN
"""


def who_server(listen="80", **keys):
    """With a bare port it listens on both families."""
    ready = check(f"netstat -ltn | grep -q :{listen.rpartition(':')[2]}", retries=999)
    return service(WHO.replace("LISTEN", listen), healthcheck=ready, **keys)


def add_lan(node, peer, name="lan", addresses=(NODE, OUTSIDE, NODE6, OUTSIDE6)):
    """Both are namespaces. The node is the peer's router."""
    node.run("ip", "link", "add", name, "type", "veth", "peer", "name", name, "netns", peer.holder.pid)
    for side, own, own6 in ((node, *addresses[::2]), (peer, *addresses[1::2])):
        script = f"ip address add {own}/24 dev {name}; ip address add {own6}/64 dev {name} nodad; ip link set {name} up"
        side.run("sh", "-ec", f"echo 0 >/proc/sys/net/ipv6/conf/{name}/accept_dad; {script}")
    peer.run("sh", "-ec", f"ip route add default via {addresses[0]}; ip route add default via {addresses[2]}")


def plain(text):
    """An address as a server on both families prints it, without its brackets and its mapping."""
    address = ipaddress.ip_address(text.strip().strip("[]"))
    return str(getattr(address, "ipv4_mapped", None) or address)


def family_of(host):
    return socket.AF_INET6 if ":" in host else socket.AF_INET


def bracketed(host):
    return f"[{host}]" if ":" in host else host


def get(namespace, host, port, path="/", source=None):
    """The body, or None if there is no connection."""
    with namespace.socket(family=family_of(host)) as client:
        client.settimeout(0.7 * SLOWNESS)
        if source:
            client.bind((source, 0))
        if client.connect_ex((host, port)) != 0:
            return None
        client.settimeout(10 * SLOWNESS)
        client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        return client.makefile("rb").read().replace(b"\r\n", b"\n", 9).partition(b"\n\n")[2]


def seen_as(namespace, host, port, source=None):
    body = get(namespace, host, port, "/cgi-bin/who", source)
    return body and plain(body.decode())


def service_seen_as(project, name, host, port=80):
    done = project.sh(
        name, f"timeout {2 * SLOWNESS} wget -qO- http://{bracketed(host)}:{port}/cgi-bin/who", check=False
    )
    return plain(done.stdout) if done.returncode == 0 else None


def can_bind(namespace, host, port, kind=socket.SOCK_STREAM):
    with namespace.socket(kind, family_of(host)) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        if ":" in host:
            probe.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 1)
        try:
            probe.bind((host, port))
        except OSError:
            return False
        return True
