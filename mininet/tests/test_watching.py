"""The metrics, the live page and `status --watch`, on an edge that is masking loss."""

import json
import os
import re
import subprocess
import sys

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright
from prometheus_client.parser import text_string_to_metric_families

from maelstrom.client import Client
from maelstrom.system import paths
from maelstrom_lab import layout
from maelstrom_lab.traffic import Stream

pytestmark = pytest.mark.root
URL = "http://127.0.0.1:9235"
TOKEN = "a-token-that-is-long-enough"


@pytest.fixture(scope="module")
def lab(start_lab):
    with start_lab("linux", "linux") as lab, Stream(lab, "a1", "b1", 500, [1000]):
        (layout.lab_dir() / "token").write_text(TOKEN)
        layout.B.file.write_text(layout.B.file.read_text() + "api: {token_file: token}\n")
        lab.kill("controller-b")
        lab.start("controller-b")
        lab.set_link(loss=0.04, burst=2)
        yield lab


def test_the_metrics_tell_the_loss_and_feed_the_alerts(lab, promtool, eventually):
    assert eventually(lambda: lab.channel("b", "a")["received"]["recovered"] > 60)
    with lab.entered("edge-b"), httpx.Client(trust_env=False) as http:
        text = http.get(f"{URL}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    subprocess.run([promtool, "check", "metrics"], input=text, text=True, check=True)
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    value = {
        (each.name.removeprefix("maelstrom_"), each.labels.get("le")): each.value
        for each in samples
    }
    assert 0.02 < value["lost_total", None] / value["members_total", None] < 0.08
    assert value["recovery_latency_seconds_count", None] == value["recovered_total", None]
    assert value["recovery_latency_seconds_bucket", "0.001"] == 0
    assert value["burst_length_bucket", "2.0"] > value["burst_length_bucket", "1.0"]
    used = re.findall(r"maelstrom_(?!rack_)\w+", (paths.ROOT / "deploy/alerts.yaml").read_text())
    # A metric is declared even while it has no samples, as the findings of a sound edge.
    assert set(used) <= {each.name for each in samples} | set(re.findall(r"# TYPE (\w+)", text))


def test_status_can_be_watched(lab):
    command = [sys.executable, "-m", "maelstrom", "status", "lab-b", "--watch", "--json"]
    with subprocess.Popen([*command, "--interval", "0.3"], stdout=subprocess.PIPE) as watcher:
        first, _, last = (json.loads(watcher.stdout.readline())["peers"]["lab-a"] for _ in range(3))
        watcher.terminate()
    assert last["received"]["packets"] > first["received"]["packets"]


def test_the_page_in_a_browser(lab, chromium):
    asked, errors = [], []
    # The browser starts in the edge's namespace, which has no way out.
    with lab.entered("edge-b"), sync_playwright() as playwright, Client(site="lab-b") as client:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        expect.set_options(timeout=30_000)
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(URL)
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button").click()

        card = page.locator("[data-peer=lab-a]")
        expect(card.locator("h2")).to_have_text("lab-a (10.1.0.253): protecting")
        expect(card.locator("dt:text('Loss before repair') + dd")).to_have_text(
            re.compile(r"[1-9].*%")
        )
        recovered = card.locator("dt:text-is('Recovered in all') + dd")
        expect(recovered).not_to_have_text(recovered.inner_text())
        if picture := os.environ.get("MAELSTROM_SCREENSHOT"):
            page.screenshot(path=picture, full_page=True)

        client.bypass(True)
        expect(page.locator("#findings")).to_contain_text("maelstrom bypass off")
        expect(page.locator("#events")).to_contain_text("bypass is on")
        client.bypass(False)
        lab.kill("controller-b")
        expect(page.get_by_role("status")).to_have_text("The controller does not answer.")
        lab.start("controller-b")
        expect(page.get_by_role("status")).to_contain_text("helper up")
    assert errors == []
    assert all(url.startswith(URL) for url in asked)
