"""What the PTF tests stand on."""

import pytest

pytest.register_assert_rewrite("rig.edge", "rig.switches")
