"""Edges that carry traffic while their state cannot be saved."""

from maelstrom.client import local_status
from maelstrom.system import paths


def test_auto_goes_on_tuning(start_lab, target, steady, eventually):
    def channel():
        return lab.channel("a", "b")

    def is_reported():
        return "the state is not being saved" in str(local_status("lab-a")["problems"])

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
        lab.set_link(["a-b"], loss=0.02)
        assert eventually(lambda: channel()["tuned_for"], 30)
        assert is_reported()
        paths.state_file("lab-a").rmdir()
        assert eventually(lambda: not is_reported(), 30)
        assert paths.state_file("lab-a").is_file()
