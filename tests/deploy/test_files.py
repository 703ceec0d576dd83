"""The deployment files agree with their own tools, with each other, and with the product."""

import json
import re
import shutil
import sys
import tomllib
from pathlib import Path

import kubernetes_validate
import pytest
import typer
import yaml

from stream_detector.cli.main import build_app, function_of
from stream_detector.cli.models.retrain import KEPT
from stream_detector.cli.options import groups_of
from stream_detector.kafka.client.shutdown import GRACE_SECONDS
from stream_detector.settings.metrics import Monitoring
from stream_detector.settings.sources import all_groups, flag, keys, load_settings, variable
from tests.support import deployment
from tests.support.deployment import DEPLOY, ROOT, compose_services, output_of, tool
from tests.support.metrics import Bench
from tests.support.models import make_model, mixed

PORT = Monitoring().metrics_port
IMAGE = deployment.dockerfile_stages()[-1]
KERNEL_CACHE = deployment.variables_of(IMAGE)["NUMBA_CACHE_DIR"]


def settings_of(arguments, variables, monkeypatch):
    """What the product makes of a container's command and variables. It must know every one of them."""
    name = arguments[0]
    groups = list(groups_of(function_of(name)).values())
    assert variables.keys() <= {variable(key) for group in groups for key in keys(group).values()}
    for key, value in variables.items():
        monkeypatch.setenv(key, value)
    given = typer.main.get_command(build_app((name,))).commands[name].make_context(name, arguments[1:]).params
    loaded = load_settings(groups, {key: value or None for key, value in given.items()}, None)
    return given | {key: value for group in loaded for key, value in group}


@pytest.fixture(scope="module")
def services():
    return compose_services()


def mounts(service):
    return {volume["target"]: volume for volume in service.get("volumes", [])}


def on_host(service, path):
    """The file that a container finds at `path`."""
    [(target, volume)] = [item for item in mounts(service).items() if Path(path).is_relative_to(item[0])]
    return Path(volume["source"]) / Path(path).relative_to(target)


def test_compose_publishes_on_loopback_alone_and_mounts_files_that_exist(services):
    assert services.keys() == {"kafka", "detector", "console", "plant", "prometheus", "grafana"}
    for name, service in services.items():
        assert all(port["host_ip"] == "127.0.0.1" for port in service.get("ports", []))
        assert name == "plant" or (service["healthcheck"] and service["volumes"])
        for volume in mounts(service).values():
            assert volume["type"] == "volume" or (volume["read_only"] and Path(volume["source"]).exists())


def test_composes_services_find_each_other(services, monkeypatch):
    detector, grafana = services["detector"], services["grafana"]
    plant = settings_of(services["plant"]["command"], {}, monkeypatch)
    run = settings_of(detector["command"], detector["environment"], monkeypatch)
    assert f"://{run['brokers']}" in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert (run["brokers"], run["topic"]) == (plant["brokers"], (plant["topic"],))
    assert on_host(detector, run["model"]).is_file()
    assert (run["metrics_host"], run["metrics_port"]) == ("0.0.0.0", detector["ports"][0]["target"])
    assert f":{PORT}/readyz" in detector["healthcheck"]["test"][-1]
    assert detector["read_only"]
    assert not mounts(detector)[KERNEL_CACHE].get("read_only")

    flags = dict(argument.split("=") for argument in services["prometheus"]["command"])
    config = yaml.safe_load(on_host(services["prometheus"], flags["--config.file"]).read_text())
    assert config["scrape_configs"][0]["static_configs"][0]["targets"] == [f"detector:{PORT}"]

    def provisioned(kind):
        [path] = on_host(grafana, f"/etc/grafana/provisioning/{kind}").iterdir()
        return yaml.safe_load(path.read_text())

    [source] = provisioned("datasources")["datasources"]
    assert source["url"] == f"http://prometheus:{flags['--web.listen-address'].split(':')[1]}"
    assert source["jsonData"]["timeInterval"] == config["global"]["scrape_interval"]
    folder = on_host(grafana, provisioned("dashboards")["providers"][0]["options"]["path"])
    assert (
        on_host(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
        in folder.iterdir()
    )


def test_one_variable_puts_the_users_model_in_place_of_the_plant():
    services = compose_services(STREAM_DETECTOR_MODEL="my.model")
    assert on_host(services["detector"], services["detector"]["command"][1]) == ROOT / "my.model"
    assert "plant" not in services


@pytest.mark.parametrize("name", ["console", "notify"])
def test_compose_has_each_service_checked_and_scraped(name, monkeypatch):
    service = compose_services(STREAM_DETECTOR_TO="json://example.com/hook")[name]
    settings = settings_of(service["command"], service["environment"], monkeypatch)
    scraped = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    assert [f"{name}:{settings['metrics_port']}"] in [job["static_configs"][0]["targets"] for job in scraped]
    assert f":{settings['metrics_port']}/readyz" in service["healthcheck"]["test"][-1]
    assert all(port["target"] == settings["port"] for port in service.get("ports", []))


def test_the_plant_runs_whatever_profiles_are_set():
    assert "plant" in compose_services(COMPOSE_PROFILES="debug")


def test_the_image_has_what_the_package_is_built_from_and_no_root_user():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert {*packages, project["project"]["readme"], "constraints.txt"} <= {*deployment.build_context()}
    assert all((ROOT / path).exists() for path in deployment.build_context())
    image = dict(IMAGE)
    assert json.loads(image["ENTRYPOINT"]) == list(project["project"]["scripts"])
    assert (int(image["EXPOSE"]), image["VOLUME"]) == (PORT, KERNEL_CACHE)
    assert int(image["USER"].split(":")[0]) > 0


def kustomized(folder):
    """By kind; those of the two services by their name and kind."""
    found = yaml.safe_load_all(output_of(tool("kubectl"), "kustomize", folder))
    resources = {}
    for resource in found:
        kind, part = resource["kind"], resource["metadata"]["name"].removeprefix("stream-detector-")
        resources[f"{part} {kind}" if part in ("console", "notify") else kind] = resource
        if kind not in ("PodMonitor", "ScaledObject"):  # their schemas come with their operators
            kubernetes_validate.validate(resource, "1.34", strict=True)
    return resources


@pytest.mark.parametrize("folder", ["base", "example"])
def test_the_kubernetes_deployment_runs_the_worker_as_it_expects(folder, monkeypatch):
    resources = kustomized(DEPLOY / "kubernetes" / folder)
    template = resources["Deployment"]["spec"]["template"]
    pod, [container] = template["spec"], template["spec"]["containers"]
    assert container["envFrom"] == [{"configMapRef": {"name": resources["ConfigMap"]["metadata"]["name"]}}]
    secrets = {entry["name"]: "security.protocol=SASL_SSL" for entry in container["env"]}
    run = settings_of(container["args"], resources["ConfigMap"]["data"] | secrets, monkeypatch)
    assert (run["metrics_host"], run["kafka"]) == ("0.0.0.0", {"security.protocol": "SASL_SSL"})
    assert container["ports"] == [{"name": "metrics", "containerPort": run["metrics_port"]}]
    assert template["metadata"]["annotations"]["prometheus.io/port"] == str(run["metrics_port"])
    for probe, path in {"startup": "/healthz", "liveness": "/healthz", "readiness": "/readyz"}.items():
        assert container[f"{probe}Probe"]["httpGet"] == {"path": path, "port": "metrics"}

    mounted = {mount["mountPath"]: mount["name"] for mount in container["volumeMounts"]}
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    assert set(mounted.values()) == volumes.keys()
    assert mounted[str(Path(run["model"]).parent)] == "model"
    assert "emptyDir" in volumes[mounted[KERNEL_CACHE]]
    assert str(pod["securityContext"]["runAsUser"]) == dict(IMAGE)["USER"].split(":")[0]
    assert pod["terminationGracePeriodSeconds"] > 2 * GRACE_SECONDS
    assert (
        resources["PodDisruptionBudget"]["spec"]["selector"]["matchLabels"] == template["metadata"]["labels"]
    )


@pytest.mark.parametrize("name", ["console", "notify"])
def test_kubernetes_runs_each_service_with_its_secret_and_probes(name, monkeypatch):
    resources = kustomized(DEPLOY / "kubernetes/example")
    [container] = resources[f"{name} Deployment"]["spec"]["template"]["spec"]["containers"]
    [worker] = resources["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert (container["image"], container["envFrom"]) == (worker["image"], worker["envFrom"])
    for key, value in resources["ConfigMap"]["data"].items():
        monkeypatch.setenv(key, value)
    secrets = {entry["name"]: "security.protocol=SASL_SSL" for entry in container["env"]}
    settings = settings_of(container["args"], secrets, monkeypatch)
    ports = {"http": settings.get("port"), "metrics": settings["metrics_port"]}
    assert {port["name"]: port["containerPort"] for port in container["ports"]}.items() <= ports.items()
    assert (settings["metrics_host"], container["livenessProbe"]["httpGet"]["port"]) == ("0.0.0.0", "metrics")


@pytest.fixture
def resources(tmp_path):
    """Of the example with every component."""
    example = shutil.copytree(DEPLOY / "kubernetes", tmp_path / "copy") / "example/kustomization.yaml"
    example.write_text(example.read_text().replace("# - ../components", "- ../components"))
    return kustomized(example.parent)


def test_the_cron_job_replaces_the_model_that_the_workers_read(resources, monkeypatch):
    job, workers = resources["CronJob"]["spec"]["jobTemplate"]["spec"], resources["Deployment"]["spec"]
    pods = job["template"]["spec"], workers["template"]["spec"]
    [container], [worker] = (pod["containers"] for pod in pods)
    assert (container["envFrom"], container["env"]) == (worker["envFrom"], worker["env"])
    assert container["image"] == worker["image"].replace(":", "-training:")
    for key, value in resources["ConfigMap"]["data"].items():
        monkeypatch.setenv(key, value)
    retrain = settings_of(container["args"], {}, monkeypatch)
    assert Path(retrain["model"]) == retrain["out"] == Path(worker["args"][1])
    assert (retrain["topic"], retrain["past"]) == (("sensors",), "90d")
    assert {"name": "model", "mountPath": str(retrain["out"].parent)} in container["volumeMounts"]
    written, read = (next(v for v in pod["volumes"] if v["name"] == "model") for pod in pods)
    assert written["persistentVolumeClaim"] == {"claimName": read["persistentVolumeClaim"]["claimName"]}
    assert job["podFailurePolicy"]["rules"][0]["onExitCodes"]["values"] == [KEPT]


def test_the_kubernetes_components_fit_the_deployment(resources):
    workers, scaler, monitor = (
        resources[kind]["spec"] for kind in ("Deployment", "ScaledObject", "PodMonitor")
    )
    assert "replicas" not in workers
    assert scaler["minReplicaCount"] == 2
    assert scaler["scaleTargetRef"]["name"] == resources["Deployment"]["metadata"]["name"]
    read = {name for key, name in scaler["triggers"][0]["metadata"].items() if key.endswith("FromEnv")}
    assert read < resources["ConfigMap"]["data"].keys()
    deployments = [resource for resource in resources.values() if resource["kind"] == "Deployment"]
    [scraped] = monitor["selector"]["matchExpressions"]
    labels = [each["spec"]["template"]["metadata"]["labels"] for each in deployments]
    assert sorted(scraped["values"]) == sorted(each[scraped["key"]] for each in labels)
    [model] = [volume for volume in workers["template"]["spec"]["volumes"] if volume["name"] == "model"]
    assert model.keys() == {"name", "persistentVolumeClaim"}


def test_promtool_sees_each_rule_both_firing_and_quiet():
    cases = Path(__file__).with_name("rules.test.yml")
    output_of(tool("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
    output_of(tool("promtool"), "test", "rules", cases)
    checks = [
        check for test in yaml.safe_load(cases.read_text())["tests"] for check in test["alert_rule_test"]
    ]
    alerts = [name for name, rule in deployment.rules().items() if "alert" in rule]
    expected = {(name, fires) for name in alerts for fires in (True, False)}
    assert {(check["alertname"], "exp_alerts" in check) for check in checks} == expected


def test_each_alert_has_its_runbook_entry():
    links = {
        name: rule["annotations"]["runbook"] for name, rule in deployment.rules().items() if "alert" in rule
    }
    entries = re.findall(r"^### (\w+)$", (ROOT / "docs/runbooks.md").read_text(), re.MULTILINE)
    assert links == {entry: f"docs/runbooks.md#{entry.lower()}" for entry in entries}


def test_the_committed_dashboards_are_what_the_sdk_builds(tmp_path):
    output_of(sys.executable, DEPLOY / "grafana/build.py", tmp_path)
    built = [json.loads(path.read_text()) for path in sorted(tmp_path.iterdir())]
    assert built == deployment.dashboards(), "Run: python deploy/grafana/build.py"


def test_dashboards_and_runbooks_advise_only_flags_that_exist():
    pages = [(ROOT / "docs" / name).read_text() for name in ("runbooks.md", "metrics.md")]
    advice = " ".join([*(panel["description"] for panel in deployment.panels()), *pages])
    known = {flag(key) for group in all_groups() for key in keys(group).values()}
    assert set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", advice)) <= known


def test_the_metrics_follow_prometheuss_conventions_and_each_is_in_the_manual():
    model = mixed({"pump": make_model()})  # only a model with members has every metric
    model.members[0].manifest.training["history_end"] = 0
    bench = Bench(model)
    output_of(tool("promtool"), "check", "metrics", input=bench.text())
    served = re.findall(r"^# TYPE stream_detector_(\w+) (\w+)", bench.text(), re.MULTILINE)
    listed = re.findall(
        r"^\| `(\w+)` \| (counter|gauge|histogram) ", (ROOT / "docs/metrics.md").read_text(), re.M
    )
    assert sorted(listed) == sorted(served)
