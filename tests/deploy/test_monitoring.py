import json
import re
from pathlib import Path
from urllib.parse import urlencode

import pytest
import yaml

from tests.deploy.tools import DEPLOY, SERVICES, run
from tests.servers import eventually

RULE_TESTS = Path(__file__).with_name("alerts_test.yml")
(GROUP,) = yaml.safe_load((DEPLOY / "prometheus" / "alerts.yml").read_text())["groups"]
PANELS = json.loads((DEPLOY / "grafana" / "dashboard.json").read_text())["panels"]
QUERIES = [
    *((rule["alert"], rule["expr"], rule["annotations"]["summary"]) for rule in GROUP["rules"]),
    *((panel["title"], t["expr"], t["legendFormat"]) for panel in PANELS for t in panel["targets"]),
]


@pytest.fixture(scope="module")
def query(peered):
    """Asks the compose file's Prometheus, once it has scraped the running services."""

    def ask(expression):
        page = peered.get("prometheus", 9090, f"/api/v1/query?{urlencode({'query': expression})}")
        return [series["metric"] for series in json.loads(page)["data"]["result"]]

    eventually(lambda: {series["job"] for series in ask("up == 1")} == set(SERVICES), ignoring=OSError)
    return ask


def selectors(expression):
    """Each metric that an expression reads, with its label matchers."""
    bare = re.sub(r"\[.*?\]|\b(by|on) \(.*?\)|\b(or|and|unless)\b", " ", expression)
    found = re.findall(r"\b([a-z_]\w*(?:\{.*?\})?)(\s*\()?", bare)
    return [selector for selector, call in found if not call]


@pytest.mark.parametrize("file", ["compose.yml", "kubernetes.yml"])
def test_promtool_accepts_the_configuration(file):
    run("promtool", "check", "config", DEPLOY / "prometheus" / file)


def test_every_alert_fires_when_it_should():
    run("promtool", "test", "rules", RULE_TESTS)
    cases = [
        case for test in yaml.safe_load(RULE_TESTS.read_text())["tests"] for case in test["alert_rule_test"]
    ]
    for firing in (True, False):
        tested = {case["alertname"] for case in cases if ("exp_alerts" in case) == firing}
        assert tested == {rule["alert"] for rule in GROUP["rules"]}


def test_queries_use_only_metrics_and_labels_that_the_services_expose(query):
    assert selectors('sum by (a) (rate(b{c=~"d|(e)"}[5m])) / f or time()') == ['b{c=~"d|(e)"}', "f"]
    for name, expression, legend in QUERIES:
        query(expression.replace("$__rate_interval", "1m"))
        grouped = re.findall(r"\w+", " ".join(re.findall(r"by \((.*?)\)", expression)))
        labels = {*grouped, *re.findall(r"\{\{ ?(?:\$labels\.)?(\w+)", legend)}
        assert selectors(expression), name
        for selector in selectors(expression):
            series = query(selector)
            assert series, f"{name}: nothing matches {selector}"
            assert labels <= series[0].keys(), name


def test_a_healthy_deployment_raises_no_alert(query):
    for rule in GROUP["rules"]:
        eventually(lambda rule=rule: query(rule["expr"]) == [], 30)


def test_grafana_is_pointed_at_prometheus_and_at_the_dashboard(peered):
    grafana = peered.containers["grafana"]
    (source,) = yaml.safe_load((DEPLOY / "grafana" / "data-source.yaml").read_text())["datasources"]
    assert source["url"] == "http://prometheus:9090"
    assert peered.services["grafana"]["networks"].keys() & peered.services["prometheus"]["networks"].keys()
    (provider,) = yaml.safe_load((DEPLOY / "grafana" / "provider.yaml").read_text())["providers"]
    assert f"{provider['options']['path']}/dashboard.json" in grafana.files
    assert all(file.is_file() for file in grafana.files.values())
