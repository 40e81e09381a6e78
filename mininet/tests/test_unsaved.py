"""Edges that carry traffic while their state cannot be saved."""

import json

import pytest

from maelstrom.client import Client, local_status
from maelstrom.system import paths


@pytest.mark.lengthy
def test_auto_goes_on_tuning(start_lab, target, steady, eventually):
    def channel():
        return lab.channel("a", "b")

    def is_reported():
        return "the state is not being saved" in str(local_status("lab-a")["problems"])

    def kept(file):
        return json.loads(file("lab-a").read_text())

    # BMv2 has no CPU to spare for ticks.
    keys = {"flush_age": "200ms" if target == "bmv2" else "10ms"}
    with (
        start_lab(target, target, code="auto", peer_keys=keys) as lab,
        steady(lab, "a1", "b1", 700, whole=False),
    ):
        assert eventually(lambda: channel()["state"] == "measuring", 30)
        # No file can replace a folder, and that takes no mount outside the lab.
        with lab.paused("controller-a"):
            paths.state_file("lab-a").unlink()
            paths.state_file("lab-a").mkdir()
        measuring = channel()["code_in_use"]
        lab.set_link(["a-b"], loss=0.02)
        assert eventually(lambda: channel()["tuned_for"], 30)
        assert eventually(lambda: channel()["code_in_use"] != measuring)
        assert channel()["state"] == "protecting"
        # Only a switch's code is saved, so on linux nothing has failed yet.
        assert eventually(lambda: is_reported() == (target != "linux"))
        with Client(site="lab-a") as client:
            client.reset()
        assert eventually(is_reported)
        assert kept(paths.unsaved_state_file)["resets"] == {"lab-b": 1}

        paths.state_file("lab-a").rmdir()
        assert eventually(lambda: not is_reported(), 30)
        saved = kept(paths.state_file)
        assert saved["resets"] == {"lab-b": 1}
        assert list(saved["tunings"]) == ([] if target == "linux" else ["lab-b"])
        assert not paths.unsaved_state_file("lab-a").exists()
