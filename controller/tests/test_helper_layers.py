"""The helper's source has no circles, and the controller agrees with its schema."""

import graphlib
import json
import re
import subprocess
from pathlib import Path

import jsonschema
import pytest

from maelstrom.config import sitefile
from maelstrom.helper import control, schema
from maelstrom.model.state import State
from maelstrom.system import paths

SCHEMA = Path(schema.__file__).with_suffix(".json")


def _uses(root, file):
    """The files that this one names. A name that a parent re-exports counts as the parent's."""
    text = re.sub(r"//.*|#\[cfg\(test\)\]\nmod tests \{[\s\S]*", "", file.read_text())
    own = file.parent if file.stem in ("mod", "lib", "main") else file.with_suffix("")
    named = re.findall(r"\b(crate|super)::((?:\w+::)*)(\w+|\*|\{[^;]*\})", text)
    named += [("self", "", name) for name in re.findall(r"^pub\S* use (\w+)::", text, re.M)]
    for start, path, last in named:
        for name in re.findall(r"(?:^|[{,])\s*([\w:*]+)", last):
            place = {"crate": root, "super": own.parent, "self": own}[start]
            for word in (path + name).split("::"):
                if (place / word).is_dir() or (place / f"{word}.rs").exists():
                    place /= word
            files = [place / f"{stem}.rs" for stem in ("mod", "lib", "main")]
            yield next(each for each in (place.with_suffix(".rs"), *files) if each.exists())


@pytest.mark.parametrize(
    "root", sorted(paths.ROOT.glob("helper/*/*/src")), ids=lambda path: path.parent.name
)
def test_no_files_of_a_crate_use_each_other_in_a_circle(root):
    graph = {file: set(_uses(root, file)) - {file} for file in root.rglob("*.rs")}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_the_committed_schema_is_the_helpers():
    printed = subprocess.check_output([paths.binary("maelstrom-helper"), "schema"])
    assert json.loads(printed) == json.loads(SCHEMA.read_text()), "run `make schema`"


@pytest.mark.parametrize("target", ["linux", "tofino"])
@pytest.mark.parametrize("roles", ["", "titration: {rate: 9Mbit/s}\nsplit: on\ncache: on\n"])
def test_the_controllers_configuration_fits_it(target, roles, tmp_path):
    file = tmp_path / "site.yaml"
    file.write_text((paths.ROOT / "targets" / target / "site.yaml").read_text() + roles)
    config = control.configuration(State(sitefile.load(file)))
    jsonschema.validate(config, json.loads(SCHEMA.read_text())["config"])
