#!/bin/sh
# A stand-in for Ollama's install script, for test hosts only.
#
# It takes the official script's steps in the same order and keeps its hazards, each marked
# HAZARD, because those are what the playbook has to guard against. Do not repair them.
set -eu

mirror=@MIRROR@
query=${OLLAMA_VERSION:+?version=$OLLAMA_VERSION}
case $(uname -m) in
    aarch64) archive=ollama-linux-arm64 ;;
    *) archive=ollama-linux-amd64 ;;
esac

has() { command -v "$1" >/dev/null; }
progress() { echo ">>> $1" >&2; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# HAZARD: errors go to standard output.
die() {
    echo "ERROR: $1"
    exit 1
}

# As in the official script, curl draws a bar with the percentage on standard error.
fetch() { curl -fSL --progress-bar "$mirror/download/$1$query"; }

# HAZARD: the download is unpacked over the live files as it arrives, with no checksum.
unpack() {
    progress "Fetching $1"
    if curl -fsIL "$mirror/download/$1.tar.zst$query" >/dev/null; then
        has zstd || die "zstd is needed to unpack this release"
        fetch "$1.tar.zst" | zstd -d | as_root tar -x -C "$prefix"
    else
        fetch "$1.tgz" | as_root tar -xz -C "$prefix"
    fi
}

has_pci_vendor() {
    if has lspci && lspci -d "$1:" | grep -q "$2"; then return 0; fi
    has lshw && as_root lshw -c display -numeric | grep -qi "vendor:.*\[$1\]"
}

for tool in curl awk grep sed tee xargs; do
    has $tool || die "$tool is needed"
done

# HAZARD: the caller's PATH decides where Ollama goes.
case $PATH in
    */usr/local/bin*) prefix=/usr/local ;;
    */usr/bin*) prefix=/usr ;;
    *) prefix=/ ;;
esac

# HAZARD: the libraries are deleted before anything is known about the download or zstd.
as_root rm -rf "$prefix/lib/ollama"
as_root install -d -m 755 "$prefix/bin" "$prefix/lib/ollama"
unpack "$archive"

if ! getent passwd ollama >/dev/null; then
    as_root useradd --system --user-group --shell /bin/false \
        --create-home --home-dir /usr/share/ollama ollama
fi
for group in render video; do
    if getent group $group >/dev/null; then as_root usermod --append --groups $group ollama; fi
done
as_root usermod --append --groups ollama "$(id -un)"

# HAZARD: the unit is replaced whatever it held, and takes the caller's PATH.
printf '%s\n' \
    '[Unit]' 'Description=Ollama Service' 'After=network-online.target' '' \
    '[Service]' "ExecStart=${prefix%/}/bin/ollama serve" 'User=ollama' 'Group=ollama' \
    'Restart=always' 'RestartSec=3' "Environment=\"PATH=$PATH\"" '' \
    '[Install]' 'WantedBy=default.target' |
    as_root tee /etc/systemd/system/ollama.service >/dev/null

# HAZARD: the service restarts even if a later step fails, and not at all during boot.
if systemctl is-system-running | grep -qxE 'running|degraded'; then
    as_root systemctl daemon-reload
    as_root systemctl enable ollama
    trap 'as_root systemctl restart ollama' EXIT
else
    echo "WARNING: the service was not started, because systemd is not ready"
fi

if ! has lspci && ! has lshw; then
    # HAZARD: an AMD host gets no ROCm, and the exit status is still 0.
    echo "WARNING: GPUs cannot be found without lspci or lshw"
elif has nvidia-smi; then
    progress "Leaving the NVIDIA driver alone"
elif has_pci_vendor 1002 AMD; then
    unpack "$archive-rocm"
elif has_pci_vendor 10de NVIDIA; then
    # HAZARD: here the official script installs an unpinned driver. This one leaves a marker.
    as_root touch /var/lib/lab-nvidia-driver-installed
else
    echo "WARNING: no GPU was found"
fi
