"""The systemd unit of a gateway or a relay."""

from .haproxy import BINARY, MAIN_FILE, ProxyService
from .layout import COMPOSE_UNIT, OUR_UNIT_MARK, UNIT

# At shutdown a relay's requests end before Ollama stops. A gateway waits for no Ollama.
_AFTER = {
    "gateway": ("network-online.target",),
    "relay": ("network-online.target", UNIT, COMPOSE_UNIT),
}
_UNIT = """\
{mark}. The next run undoes any edit here.
[Unit]
Description=Ollama's {proxy.role} (HAProxy)
Wants=network-online.target
After={after}
StartLimitIntervalSec=0

[Service]
Type=notify
# -dR: a busy port is an error. With SO_REUSEPORT, another HAProxy would share its clients with us.
ExecStart={binary} -Ws -dR -f {main} -S {proxy.run_dir}/master.sock,mode,600
ExecReload={binary} -c -q -f {main}
ExecReload=/bin/kill -USR2 $MAINPID
# SIGUSR1 closes the port, and lets the requests in progress end.
KillSignal=SIGUSR1
KillMode=mixed
TimeoutStopSec=30
SuccessExitStatus=143
Restart=always
RestartSec=1
# A stranger can fill a large buffer with each connection. That must not cost Ollama its memory.
MemoryMax=2G
SyslogIdentifier={proxy.name}
RuntimeDirectory={proxy.name}
RuntimeDirectoryMode=0700
RuntimeDirectoryPreserve=yes

# The master is root, to read the keys at each reload. The workers, which face clients, are not.
CapabilityBoundingSet=CAP_NET_BIND_SERVICE CAP_SETUID CAP_SETGID CAP_KILL CAP_SYS_RESOURCE
LockPersonality=yes
NoNewPrivileges=yes
PrivateDevices=yes
PrivateTmp=yes
ProtectClock=yes
ProtectControlGroups=yes
ProtectHome=yes
ProtectHostname=yes
ProtectKernelLogs=yes
ProtectKernelModules=yes
ProtectKernelTunables=yes
ProtectProc=invisible
ProtectSystem=strict
RestrictAddressFamilies=AF_UNIX AF_INET AF_INET6 AF_NETLINK
RestrictNamespaces=yes
RestrictRealtime=yes
RestrictSUIDSGID=yes
SystemCallArchitectures=native
SystemCallFilter=~@clock @module @mount @obsolete @raw-io @reboot @swap
SystemCallErrorNumber=EPERM

[Install]
WantedBy=multi-user.target
"""


def unit_text(proxy: ProxyService) -> str:
    main, after = proxy.config_dir / MAIN_FILE, " ".join(_AFTER[proxy.role])
    return _UNIT.format(mark=OUR_UNIT_MARK, proxy=proxy, binary=BINARY, main=main, after=after)
