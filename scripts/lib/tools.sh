# What only the lab's racks and the tests need. Sourced by scripts/setup.

# Puts program $1 into build/tools/bin, from the first of the other arguments that apt offers.
# Installing such a package would start a server, so it is only unpacked.
unpack_tool() {
    local program=$1 package folder=build/tools/$1
    command -v "$program" >/dev/null || [[ -x build/tools/bin/$program ]] && return
    for package in "${@:2}"; do
        apt_offers "$package" || continue
        say "unpacking $program into build/tools"
        as_owner mkdir -p "$folder" build/tools/bin
        as_owner env --chdir="$folder" apt-get download -qq "$package" 2>/dev/null &&
            as_owner dpkg-deb --extract "$folder"/*.deb "$folder" &&
            as_owner mv "$folder"/usr/*bin/"$program" build/tools/bin/
        as_owner rm -rf "$folder"
        break
    done
    [[ -x build/tools/bin/$program ]]
}

ensure_etcd() {
    # Asking apt again at every run would need root each time.
    [[ -e build/no-etcd ]] || unpack_tool etcd etcd-server || {
        as_owner touch build/no-etcd
        say "going on without etcd, which only racks need (remove build/no-etcd to ask apt again)"
    }
}

ensure_browser() {
    local name
    for name in chromium chromium-browser google-chrome; do
        command -v "$name" >/dev/null && return
    done
    apt_offers chromium && apt_install chromium
}

# A second QUIC for `lab tuning`. The client's package brings the server's libraries too.
ensure_ngtcp2() {
    command -v gtlsclient >/dev/null || { apt_offers ngtcp2-client && apt_install ngtcp2-client; } &&
        unpack_tool gtlsserver ngtcp2-server
}

ensure_test_tools() {
    ensure_ngtcp2 || say "going on without ngtcp2"
    unpack_tool promtool promtool prometheus || say "going on without promtool"
    ensure_browser || say "going on without Chromium"
    command -v wireguard-go >/dev/null && command -v wg >/dev/null ||
        { apt_offers wireguard-go && apt_install wireguard-go wireguard-tools; } ||
        say "going on without WireGuard"
    # The benchmark's yardstick, and a second opinion on Reed-Solomon.
    [[ $(ldconfig -p) == *libisal.so.2* ]] || ! apt_offers libisal2 || apt_install libisal2
    # libFuzzer is C++.
    command -v c++ >/dev/null || apt_install g++
    command -v git >/dev/null || apt_install git
}

ensure_package_tools() {
    command -v debootstrap >/dev/null || apt_install debootstrap
    command -v systemd-nspawn >/dev/null || apt_install systemd-container
}
