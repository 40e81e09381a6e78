# The virtual environment in .venv. Sourced by scripts/setup.

PYTHON_MINIMUM=3.11

# Prints the first interpreter that is new enough and passes the Python statement $1.
find_python() {
    local name
    for name in python3 python3.{14,13,12,11}; do
        as_owner "$name" -c "import sys; assert sys.version_info >= (${PYTHON_MINIMUM/./, }); $1
print(sys.executable)" 2>/dev/null && return
    done
    return 1
}

install_python() {
    local name=python3
    # Ubuntu 22.04's default is 3.10.
    apt_offers python3 "$PYTHON_MINIMUM" || name=python$PYTHON_MINIMUM
    apt_install "$name-venv" "$name-dev"
}

create_venv() {
    # Debian splits off ensurepip and the headers, which one of PTF's dependencies is built with.
    local complete="import ensurepip, os, sysconfig; os.stat(sysconfig.get_path('include') + '/Python.h')"
    local python
    find_python "$complete" >/dev/null || install_python
    python=$(find_python "$complete") || fail "found no Python $PYTHON_MINIMUM or later with venv"
    as_owner "$python" -m venv --clear .venv
}

# An environment names its own folder, so it does not survive a move of the checkout.
ensure_venv() {
    [[ -x .venv/bin/pip ]] && as_owner .venv/bin/python -c 'import pip' 2>/dev/null &&
        grep -qF "$(pwd -P)/.venv" .venv/bin/activate || create_venv
}

ensure_python_packages() {
    local stamp=.venv/installed-from wanted packages
    wanted="$(pwd -P) $(cat pyproject.toml scripts/lib/python.sh | sha256sum)"
    if [[ -x .venv/bin/maelstrom && -f $stamp && $(<$stamp) = "$wanted" ]]; then
        return
    fi
    say "installing the Python packages into .venv"
    # So that `sudo .venv/bin/maelstrom` leaves no bytecode of root's in the checkout.
    packages=$(as_owner .venv/bin/python -c "import sysconfig; print(sysconfig.get_path('purelib'))")
    as_owner tee "$packages/00-owner-writes-bytecode.pth" >/dev/null <<<\
        'import os, sys; sys.dont_write_bytecode |= os.geteuid() != os.stat(sys.prefix).st_uid'
    as_owner .venv/bin/python -m pip install --quiet --disable-pip-version-check --use-pep517 \
        --editable '.[dev]'
    as_owner tee "$stamp" >/dev/null <<<"$wanted"
}
