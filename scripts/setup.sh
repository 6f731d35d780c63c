# shellcheck shell=bash
# Set-up shared by the scripts beside this file. Source it from the project's root.

# The scripts have just left the caller's directory, which a relative folder is named from.
if [[ -n ${OLLAMA_LAB_RELEASE-} && -d ${OLDPWD-.}/$OLLAMA_LAB_RELEASE && $OLLAMA_LAB_RELEASE != /* ]]; then
    export OLLAMA_LAB_RELEASE=${OLDPWD-.}/$OLLAMA_LAB_RELEASE
fi

say() { printf '==> %s\n' "$*" >&2; }

die() {
    printf 'error: %s\n' "$*" >&2
    exit 1
}

as_root() {
    if ((EUID == 0)); then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        die "this step needs root, and sudo is not installed: $*"
    fi
}

# Install those of the named packages that are missing, saying which before doing so.
need_packages() {
    command -v apt-get >/dev/null || die "this needs Debian or Ubuntu, with the packages: $*"
    local package missing=()
    for package; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0

    say "These system packages are needed, and will now be installed: ${missing[*]}"
    # An unrelated source that fails to refresh is no reason to stop; the install will tell.
    as_root apt-get update -qq || true
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -qq --no-install-recommends -o DPkg::Lock::Timeout=300 "${missing[@]}" >/dev/null
}

# The system's own comes first. It is built with profile-guided optimisation, which a version
# manager's usually is not, and Ansible's Python is the largest part of the tests' CPU time.
find_python() {
    local name system=()
    /usr/bin/python3 -c 'import ensurepip' 2>/dev/null && system=(/usr/bin/python3)
    for name in "${system[@]}" python3.{20..11} python3; do
        # Running it also rules out a version manager's shim for a Python that is not selected.
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    die "Python 3.11 or later is needed, and none is on the PATH"
}

# Create or refresh .venv, and put it first on the PATH.
need_venv() {
    local python wanted stamp=.venv/installed-from.sha256
    if ! .venv/bin/python -c 'import pip' 2>/dev/null; then
        python=$(find_python)
        "$python" -c 'import ensurepip' 2>/dev/null || need_packages "$python-venv"
        say "Creating .venv with $("$python" --version)"
        "$python" -m venv --clear .venv
    fi

    wanted=$(sha256sum "$PWD/pyproject.toml" constraints.txt)
    if [[ $(cat $stamp 2>/dev/null) != "$wanted" ]]; then
        say "Installing the project and its development tools in .venv"
        .venv/bin/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
        echo "$wanted" >$stamp
    fi
    export PATH="$PWD/.venv/bin:$PATH"
}

# Install what the test hosts are built with and run on.
need_lab() {
    need_packages podman runc iptables mmdebstrap debian-archive-keyring openssh-client zstd git gnupg \
        haproxy python3-venv
    if ((EUID != 0)); then
        if ! sudo --non-interactive true 2>/dev/null; then
            say "Test hosts are containers on a bridge, so podman runs through sudo"
            as_root true
        fi
        # Keep sudo's ticket fresh: a prompt in the middle of a test run would go unseen.
        while sleep 60 && kill -0 $$ && sudo --non-interactive true; do :; done &>/dev/null &
    fi
}
