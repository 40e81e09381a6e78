# The distribution's packages. Sourced by scripts/setup.

has_apt() { command -v apt-get >/dev/null; }

as_root() {
    if [[ $EUID = 0 ]]; then
        "$@"
    elif command -v sudo >/dev/null; then
        sudo "$@"
    else
        fail "packages are missing and there is no sudo: run \`make setup\` once as root"
    fi
}

apt_refresh() {
    [[ -z ${apt_is_fresh:-} ]] || return 0
    # One unreachable source need not stop the install, which fails by itself if it must.
    as_root apt-get update -qq || say "could not refresh every package list"
    apt_is_fresh=1
}

apt_install() {
    has_apt || fail "this is not Debian or Ubuntu: install the equivalents of $*, then try again"
    say "installing $*"
    apt_refresh
    # Mininet recommends Open vSwitch, which would start daemons.
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=120 \
        --no-install-recommends --no-remove "$@" >/dev/null ||
        fail "apt could not install $* without removing anything: install them, then try again"
}

# Succeeds if apt can install package $1, at version $2 or later.
apt_offers() {
    has_apt || return 1
    apt_refresh
    local version
    version=$(LC_ALL=C apt-cache policy "$1" | sed -n '/^  Candidate: [0-9]/{s/.*: //p;q}')
    [[ -n $version ]] && dpkg --compare-versions "$version" ge "${2:-0}"
}
