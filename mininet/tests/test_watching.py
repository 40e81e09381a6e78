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

from maelstrom.client import ChannelSettings, Client
from maelstrom.system import paths
from maelstrom_lab import layout
from maelstrom_lab.traffic import Stream

pytestmark = pytest.mark.root
URL = "http://127.0.0.1:9235"
TOKEN = "a-token-that-is-long-enough"


@pytest.fixture(scope="module")
def lab(start_lab):
    with start_lab("linux", "linux") as lab, Stream(lab, "a1", "b1", 500, [1000]):
        lab.set_link(loss=0.04, burst=2)
        (layout.lab_dir() / "token").write_text(TOKEN)
        layout.B.file.write_text(layout.B.file.read_text() + "api: {token_file: token}\n")
        lab.kill("controller-b")
        lab.start("controller-b")
        yield lab


def test_the_metrics_tell_the_loss_and_feed_the_alerts(lab, promtool, eventually):
    assert eventually(lambda: lab.channel("b", "a")["received"]["recovered"] > 60)
    text = scrape(lab)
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


def scrape(lab):
    with lab.entered("edge-b"), httpx.Client(trust_env=False) as http:
        return http.get(f"{URL}/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text


def test_either_site_shows_the_link_and_both_ways_loss(lab, eventually):
    def shown():
        a, b = lab.channel("a", "b"), lab.channel("b", "a")
        losses = a["recent"]["sent_loss"] or 0, b["recent"]["loss"] or 0
        return all(0.02 < loss < 0.08 for loss in losses) and a

    assert eventually(shown)
    channel = lab.channel("a", "b")
    assert channel["recent"]["sent_loss_after_repair"] < channel["recent"]["sent_loss"]
    assert channel["delays"]["round_trip"] >= 2 * lab.settings.link.delay
    assert None not in channel["delays"].values() and channel["last_heard"] < 10


def test_each_query_of_the_dashboard_finds_the_real_metrics(lab, promtool, tmp_path, eventually):
    def values():
        samples = (s for f in text_string_to_metric_families(scrape(lab)) for s in f.samples)
        return {
            f"{name}{{{','.join(f'{k}={json.dumps(v)}' for k, v in labels.items())}}}": value
            for name, labels, value, *_ in samples
        }

    def recovered():
        return lab.channel("b", "a")["received"]["recovered"]

    first, before = values(), recovered()
    with Stream(lab, "b1", "a1", 200, [500]):
        assert eventually(
            lambda: recovered() > before + 20 and lab.channel("b", "a")["report"]["members"]
        )
        last = values()
    printed = subprocess.check_output([sys.executable, "-m", "maelstrom", "export", "dashboard"])
    board = json.loads(printed)
    queries = [target["expr"] for panel in board["panels"] for target in panel["targets"]]
    for variable in board["templating"]["list"][1:]:
        among, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f'group by ({label}) ({among}) and on () count({{{label}!=""}})')
    for name, value in {"$site": "lab-b", "$peer": "lab-a", "$__rate_interval": "1m"}.items():
        queries = [query.replace(name, value) for query in queries]
    # NaN is not at least 0, so each must give a number.
    has_number = [
        {"expr": f"group(({query}) >= 0)", "eval_time": "15s", "exp_samples": [{"value": 1}]}
        for query in queries
    ]
    series = [
        {"series": name, "values": f"{first.get(name, 0)} {now}"} for name, now in last.items()
    ]
    tests = [{"interval": "15s", "input_series": series, "promql_expr_test": has_number}]
    (tmp_path / "tests.json").write_text(json.dumps({"evaluation_interval": "15s", "tests": tests}))
    subprocess.run([promtool, "test", "rules", tmp_path / "tests.json"], check=True)
    assert len(queries) > 15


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
        page.set_viewport_size({"width": 360, "height": 740})
        expect.set_options(timeout=30_000)
        page.on("request", lambda request: asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(URL)
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button").click()

        card = page.locator("[data-peer=lab-a]")
        expect(card.locator("h2")).to_have_text("lab-a (10.1.0.253): protecting")
        expect(card.locator(".from dt:text('Loss before repair') + dd")).to_have_text(
            re.compile(r"[1-9].*%")
        )
        recovered = card.locator("dt:text-is('Recovered in all') + dd")
        expect(recovered).not_to_have_text(recovered.inner_text())
        expect(card.locator("dt:text('Round trip') + dd")).to_have_text(re.compile(r"\d+\.\d ms"))

        client.change_channel("lab-a", ChannelSettings(code="xor:4:1,5"))
        page.reload()
        # The controller has kept what came before the reload.
        expect(card.locator(".plot")).to_have_count(5)
        for key in ("loss", "loss_after_repair", "round_trip", "received_bps"):
            expect(card.locator(f"path[data-key={key}]")).to_have_attribute("d", re.compile("L"))
        expect(card.locator("line.code").first).to_contain_text("now uses xor:4:1,5")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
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
        lab.kill("helper-b")
        expect(card.locator("line.problem").last).to_contain_text("helper is not running")
    assert errors == []
    assert all(url.startswith(URL) for url in asked)
