"""All that a lab can leave behind, and its removal. The caller holds the lab's lock."""

import json
import shutil
from collections.abc import Collection
from dataclasses import asdict
from pathlib import Path

from maelstrom.system import paths
from maelstrom_lab import emulator, layout, namespaces
from maelstrom_lab.namespaces import Identity


def _record() -> Path:
    return layout.lab_dir() / "namespaces.json"


def record(identities: Collection[Identity]) -> None:
    """Note the namespaces before anything runs in them, for whoever cleans up after a crash."""
    draft = _record().with_suffix(".new")
    draft.write_text(json.dumps([asdict(identity) for identity in identities]))
    draft.replace(_record())


def exist() -> bool:
    return _record().exists()


def remove() -> None:
    """Logs and site files stay until the next lab starts."""
    layout.keeper_socket().unlink(missing_ok=True)
    if exist():
        namespaces.vacate([Identity(**fields) for fields in json.loads(_record().read_text())])
        _record().unlink()
    emulator.socket_path().unlink(missing_ok=True)
    for site in layout.SITES:
        # A helper would resume with the configuration that it saved here.
        shutil.rmtree(paths.helper_socket(site.name).parent, ignore_errors=True)
