# Chooses a Rust toolchain, and notes its folder in build/rust-bin. Sourced by scripts/setup.

RUST_MINIMUM=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' helper/Cargo.toml)

# Succeeds if folder $1 has a cargo that is new enough.
has_new_cargo() {
    local version
    version=$(as_owner "$1/cargo" --version 2>/dev/null | cut -d' ' -f2) || return 1
    printf '%s\n' "$RUST_MINIMUM" "$version" | sort --check=quiet --version-sort
}

has_linters() {
    as_owner "$1/cargo-clippy" --version &>/dev/null && as_owner "$1/rustfmt" --version &>/dev/null
}

# The user's default first; then rustup's other toolchains, and Ubuntu's versioned packages.
rust_folders() {
    as_owner bash -c '
        type -aP cargo
        ls -dr "${RUSTUP_HOME:-$HOME/.rustup}"/toolchains/*/bin/cargo /usr/lib/rust-*/bin/cargo
    ' 2>/dev/null | sed 's,/cargo$,,'
}

choose_rust() {
    local folder folders
    mapfile -t folders < <(rust_folders)
    for folder in "${folders[@]}"; do
        has_new_cargo "$folder" || continue
        if ! has_linters "$folder" && [[ -x $folder/rustup ]]; then
            as_owner "$folder/rustup" component add clippy rustfmt || continue
        fi
        if has_linters "$folder"; then
            as_owner tee build/rust-bin >/dev/null <<<"$folder"
            return
        fi
    done
    return 1
}

has_rustup() { as_owner rustup --version &>/dev/null; }

# Debian backports a recent Rust as rustc-web, and Ubuntu as rustc-1.NN.
install_packaged_rust() {
    local minor
    if apt_offers rustc "$RUST_MINIMUM"; then
        apt_install rustc cargo rust-clippy rustfmt
        return
    elif apt_offers rustc-web "$RUST_MINIMUM"; then
        apt_install rustc-web cargo-web rust-web-clippy rustfmt-web
        return
    fi
    for minor in $(apt-cache pkgnames rustc-1. 2>/dev/null | sed 's/^rustc-//' | sort -V); do
        if apt_offers "rustc-$minor" "$RUST_MINIMUM"; then
            apt_install "rustc-$minor" "cargo-$minor" "rust-$minor-clippy" "rustfmt-$minor"
            return
        fi
    done
    return 1
}

install_rust() {
    if ! has_rustup; then
        install_packaged_rust && return
        apt_offers rustup || return 0
        apt_install rustup
    fi
    say "installing Rust $RUST_MINIMUM with rustup"
    as_owner rustup toolchain install "$RUST_MINIMUM" --no-self-update --profile minimal \
        --component clippy,rustfmt
}

ensure_rust() {
    if [[ -f build/rust-bin ]] && has_new_cargo "$(<build/rust-bin)"; then
        return
    fi
    as_owner rm -f build/rust-bin
    choose_rust && return
    install_rust
    choose_rust || fail "found no Rust $RUST_MINIMUM or later with clippy and rustfmt: install rustup"
}
