# DPDK, which only the dpdk target needs: without it, set-up goes on. Sourced by scripts/setup.

DPDK_MINIMUM=22.11

has_dpdk() { pkg-config --atleast-version="$DPDK_MINIMUM" libdpdk 2>/dev/null; }

ensure_dpdk() {
    has_dpdk && return
    # Asking apt takes root and time, so it is asked once.
    [[ ! -e build/no-dpdk ]] || return 1
    (apt_offers libdpdk-dev "$DPDK_MINIMUM" && apt_install libdpdk-dev pkg-config) && has_dpdk &&
        return
    as_owner touch build/no-dpdk
    return 1
}
