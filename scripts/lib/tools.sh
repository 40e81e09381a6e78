# What only the tests need. Sourced by scripts/setup. A test whose tool is missing is skipped.

ensure_promtool() {
    command -v promtool >/dev/null || [[ -x build/tools/bin/promtool ]] && return
    local package=prometheus folder=build/tools/prometheus
    # Installing the package would start a server, so it is only unpacked.
    ! apt_offers promtool || package=promtool
    apt_offers "$package" || return 1
    say "unpacking promtool into build/tools"
    as_owner mkdir -p "$folder" build/tools/bin
    as_owner env --chdir="$folder" apt-get download -qq "$package" 2>/dev/null &&
        as_owner dpkg-deb --extract "$folder"/*.deb "$folder" &&
        as_owner mv "$folder/usr/bin/promtool" build/tools/bin/
    as_owner rm -rf "$folder"
}

ensure_browser() {
    local name
    for name in chromium chromium-browser google-chrome; do
        command -v "$name" >/dev/null && return
    done
    apt_offers chromium && apt_install chromium
}

ensure_test_tools() {
    ensure_promtool || say "going on without promtool"
    ensure_browser || say "going on without Chromium"
    # The benchmark's yardstick, and a second opinion on Reed-Solomon.
    [[ $(ldconfig -p) == *libisal.so.2* ]] || ! apt_offers libisal2 || apt_install libisal2
    # libFuzzer is C++.
    command -v c++ >/dev/null || apt_install g++
    command -v git >/dev/null || apt_install git
}
