"""compose.yaml's servers as real processes on PostgreSQL, and the commands that use them."""

import base64
import inspect
import json
import os
import re
import shlex
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import psutil
import pytest
import yaml
from markdown_it import MarkdownIt
from prefect import flow, get_client, settings
from prefect.client.schemas.actions import WorkPoolCreate
from prefect.client.schemas.sorting import FlowRunSort
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.states import Completed
from websockets.sync.server import serve

from bandgate.gate.verdict import Verdict
from bandgate.report.text import summary
from bandgate.state.home import home
from bandgate.study.files import load_study
from bandgate_flows.prefect import trigger as triggering
from bandgate_flows.prefect import ui
from bandgate_tasks.tracking import Tracker
from tests.end_to_end import stack as compose
from tests.end_to_end.stack import ROOT, eventually
from tests.learners import Linear, Product
from tests.programs import chromium, require
from tests.tables import payments, write_study
from tests.unit.report.verdicts import MARKUP, verdict_of

PAGE = (ROOT / "docs/deployment.md").read_text()
LEARNERS = f"""
import pathlib, time
import numpy as np
from sklearn.linear_model import LogisticRegression

{inspect.getsource(Linear)}
{inspect.getsource(Product)}
class Stalling(Product):
    def fit(self, data, *, seed, out):
        pathlib.Path(__file__).with_name("stalling").touch()
        time.sleep(600)
"""


def documented(language):
    return re.search(f"```{language}\n(.*?)```", PAGE, re.DOTALL)[1]


def recipe(step):
    steps = yaml.safe_load(documented("yaml"))["jobs"]["rollout"]["steps"]
    command = next(each["run"] for each in steps if each["name"] == step)
    return shlex.split(command.removeprefix("exec "))


def study(file, name, learner="Product", **keys):
    arms = {"rule": {"learner": f"team_arms:{learner}"}}
    defaults = {"arms": arms, "incumbent": "live", "exclude": ["note"]}
    return write_study(file=file, name=name, **defaults | keys)


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    require(compose.POSTGRES, "PostgreSQL was not found. Install Debian's `postgresql`.")
    stack = compose.Stack(tmp_path_factory.mktemp("stack"))
    payments().to_parquet(stack.studies / "payments.parquet")
    (stack.studies / "team_arms.py").write_text(LEARNERS)
    login = f"//team:{compose.MLFLOW_PASSWORD}@"
    stack.client = stack.environment("bandgate") | {
        "MLFLOW_TRACKING_URI": stack.mlflow.replace("//", login),
        "BANDGATE_MLFLOW_UI_URL": "",
        "BANDGATE_WORKERS": "1",
        "PREFECT_RUNNER_POLL_FREQUENCY": "2",
        "PREFECT_WORKER_QUERY_SECONDS": "2",
    }
    ours = {
        settings.PREFECT_API_URL: stack.client["PREFECT_API_URL"],
        settings.PREFECT_API_AUTH_STRING: stack.client["PREFECT_API_AUTH_STRING"],
    }
    with stack.servers(), settings.temporary_settings(ours):
        yield stack
        EventsWorker.drain_all()
        APILogWorker.drain_all()


@pytest.fixture
def api(stack, workdir, monkeypatch):
    """Prefect's client. Commands in this process reach the same servers."""
    for name in ("PREFECT_API_URL", "MLFLOW_TRACKING_URI"):
        monkeypatch.setenv(name, stack.client[name])
    with get_client(sync_client=True) as client:
        yield client


@contextmanager
def serving(stack, *files):
    stack.variables["STUDIES"] = " ".join(file.name for file in files)
    name = f"schedule-{files[0].stem}"
    with stack.process(name, stack.command("bandgate"), stack.client, cwd=stack.studies) as process:
        eventually(lambda: "Serving" in stack.log(name) or process.poll() is not None)
        assert process.poll() is None, stack.log(name)
        yield process


@pytest.fixture(scope="module")
def scheduler(stack):
    arms = {"rule": {"learner": "team_arms:Product"}, "<b>linear": {"learner": "team_arms:Linear"}}
    yearly = study(stack.studies / "payments.yaml", "payments", arms=arms, schedule="0 3 1 1 *")
    others = [study(stack.studies / f"{name}.yaml", name, "Stalling") for name in ("slow", "bad")]
    with serving(stack, yearly, *others) as process:
        yield process


@pytest.fixture(scope="module")
def adopted(stack, scheduler, tmp_path_factory):
    """The documented CI step, in a folder of its own and with no way to MLflow."""
    folder = tmp_path_factory.mktemp("ci")
    alone = {k: v for k, v in stack.client.items() if not k.startswith(("MLFLOW", "BANDGATE"))}
    with stack.process("trigger", recipe("Ask the gate"), alone, cwd=folder) as process:
        assert process.wait(600) == 0, stack.log("trigger")
    return folder / "gate"


def newest_run(api, name):
    runs = api.read_flow_runs(sort=FlowRunSort.EXPECTED_START_TIME_DESC)
    return next((run for run in runs if run.name.startswith(f"{name} 2")), None)


def artifacts_of(api, run):
    return {each.description: each for each in api.read_artifacts() if each.flow_run_id == run.id}


def in_background(action):
    """Do something to a run while this thread waits for it."""
    pool = ThreadPoolExecutor(1)
    done = pool.submit(action)
    pool.shutdown(wait=False)
    return done


def test_a_scheduled_study_is_triggered_from_elsewhere_promoted_and_scores(
    stack, api, adopted, bandgate
):
    [kept] = (stack.folder / "state/runs/payments").glob("*/verdict.json")
    verdict = Verdict.from_json(kept.read_text(), kept)
    assert verdict.verdict == "ADOPT"
    assert (adopted / "verdict.json").read_text() == kept.read_text()
    assert (adopted / "report.html").read_text() == kept.with_name("report.html").read_text()
    assert [path.name for path in adopted.parent.iterdir()] == ["gate"]
    link = f"{stack.mlflow}/#/runs/{verdict.mlflow_run_id}"
    ending = f"\n\nVerdict: ADOPT\nReport: {adopted}/report.html\nMLflow: {link}\n"
    assert stack.log("trigger").endswith(summary(verdict) + ending)
    assert "rule seed 3" in stack.log("trigger")

    run = newest_run(api, "payments")
    assert (run.state.is_completed(), run.state.name) == (True, "ADOPT")
    shown = artifacts_of(api, run)
    assert summary(verdict, ui.COLUMNS) in shown["ADOPT"].data
    assert link in shown["ADOPT"].data

    promoted = bandgate(*recipe("Promote")[1:])
    assert promoted.code == 0, promoted.err
    shutil.copy(stack.studies / "team_arms.py", ".")
    new = payments(500, seed=1)
    new.to_parquet("new.parquet")
    scored = bandgate("score", "payments", "new.parquet", "--out", "by-name.csv")
    assert scored.code == 0, scored.err
    bandgate("score", kept.with_name("model"), "new.parquet", "--out", "by-folder.csv")
    assert Path("by-name.csv").read_text() == Path("by-folder.csv").read_text()
    assert new["fraud"][pd.read_csv("by-name.csv")["alert"].astype(bool)].mean() > 0.5


def test_a_reviewer_gets_from_prefect_to_the_report_and_the_arms_in_mlflow(stack, api, adopted):
    verdict = Verdict.from_json((adopted / "verdict.json").read_text(), adopted)
    run = newest_run(api, "payments")
    artifact = artifacts_of(api, run)["ADOPT"]
    with chromium() as browser:
        tab = browser.new_page(viewport={"width": 1800, "height": 1000})
        tab.set_default_timeout(180_000)
        tab.route(re.compile(r"^https?://(?!127\.0\.0\.1:)"), lambda route: route.abort())
        tab.goto(f"{stack.prefect}/v2/login")
        tab.locator("input[type=password]").fill(stack.client["PREFECT_API_AUTH_STRING"])
        tab.keyboard.press("Enter")
        tab.wait_for_url(re.compile("dashboard"))
        tab.goto(f"{stack.prefect}/v2/artifacts/artifact/{artifact.id}")
        link = tab.get_by_role("link", name="Open the run in MLflow").get_attribute("href")
        assert summary(verdict, ui.COLUMNS) in tab.locator("pre").first.inner_text()

        tab.goto(link)
        tab.get_by_role("tab", name="Artifacts").click()
        tab.get_by_text("report.html").first.click()
        report = tab.frame_locator("iframe")
        report.get_by_text("Switch from live to rule.").wait_for()
        assert report.locator("svg").first.bounding_box()["width"] > 100

        tab.goto(tab.url.partition("/runs/")[0] + "/runs")
        tab.get_by_role("button", name="Views").click()
        tab.get_by_text("Arms of the latest run").click()
        for name in ("rule", "<b>linear"):
            row = tab.get_by_role("row").filter(has_text=f"Group: {name}").get_attribute("row-id")
            cells = tab.locator(f"[row-id='{row}'] [col-id*=test_]").all_inner_texts()
            mean, incumbent = verdict.arms[name].value, verdict.arms["incumbent"].value
            shown = [float(cell.split()[0]) for cell in cells]
            assert shown == pytest.approx([mean, mean - incumbent], abs=1e-3)


def test_deployments_bear_the_cron_and_run_one_at_a_time(api, scheduler):
    yearly, slow = (api.read_deployment_by_name(f"adoption/{n}") for n in ("payments", "slow"))
    [due] = yearly.schedules
    assert (due.schedule.cron, due.schedule.timezone, due.active) == ("0 3 1 1 *", "UTC", True)
    assert slow.schedules == []
    assert yearly.global_concurrency_limit.limit == 1


def test_a_study_that_the_worker_cannot_read_is_bad_input_with_runs_own_message(
    stack, api, scheduler, adopted, bandgate
):
    file = study(stack.studies / "bad.yaml", "bad", data="gone.parquet")
    shutil.copytree(adopted, "gate")
    result = bandgate("trigger", "bad", "--json", "--out", "gate")

    assert (result.code, result.out) == (2, "")
    assert result.err.endswith(bandgate("run", file).err)
    assert result.err.count("gone.parquet") == 1
    assert not Path("gate/verdict.json").exists()


def test_a_killed_run_is_a_crash(api, scheduler, bandgate):
    def kill():
        [child] = eventually(psutil.Process(scheduler.pid).children)
        child.kill()

    eventually(lambda: not psutil.Process(scheduler.pid).children())
    killing = in_background(kill)
    result = bandgate("trigger", "slow", "--json")
    killing.result()

    assert (result.code, result.out) == (1, "")
    assert "ended as Crashed" in result.err


def test_a_pools_worker_uses_the_schedulers_home_and_keep_is_a_completed_run(
    stack, api, bandgate, monkeypatch, workdir
):
    shutil.copy(stack.studies / "team_arms.py", workdir)
    Path("studies").mkdir()
    arms = {"rule": {"learner": "team_arms:Product"}, "linear": {"learner": "team_arms:Linear"}}
    data, gate = str(stack.studies / "payments.parquet"), {"baselines": ["rule"]}
    study("studies/study.yaml", "card fraud", data=data, arms=arms, gate=gate, incumbent=None)
    template = {"job_configuration": {"env": "{{ env }}"}, "variables": {"properties": {"env": {}}}}
    api.create_work_pool(WorkPoolCreate(name="gates", type="process", base_job_template=template))
    assert "Did you mean 'gates'?" in bandgate("schedule", "studies", "--pool", "gate").err
    assert bandgate("schedule", "studies", "--pool", "gates").code == 0

    bare = {k: v for k, v in stack.client.items() if not k.startswith(("MLFLOW", "BANDGATE_H"))}
    with stack.process("worker", ["prefect", "worker", "start", "--pool", "gates"], bare):
        monkeypatch.setattr(triggering, "_SECONDS_FOR_A_WORKER", 300)
        result = bandgate("trigger", "card fraud", "--json", "--timeout", "10m")

    assert result.code == 3, result.err
    [kept] = workdir.glob(".bandgate/runs/*/*/verdict.json")
    assert result.out == kept.read_text()
    assert f"Report: {kept.with_name('report.html')}\nMLflow: {stack.mlflow}/#/runs/" in result.err
    run = newest_run(api, "card fraud")
    assert (run.state.is_completed(), run.state.name) == (True, "KEEP")


@pytest.fixture
def unserved(stack, api, bandgate):
    """The study `idle`, on a pool without workers."""
    api.create_work_pool(WorkPoolCreate(name="empty", type="process"), overwrite=True)
    payments(500).to_parquet("payments.parquet")
    file = write_study(name="idle", schedule="30 2 1 1 *")
    result = bandgate("schedule", file, "--pool", "empty", "--time-zone", "Asia/Tokyo")
    assert result.code == 0, result.err
    return result


def test_scheduling_again_replaces_the_schedule(api, unserved, bandgate):
    assert re.match(r'idle: "30 2 1 1 \*" in Asia/Tokyo, next on .*-01-01 at 02:30', unserved.out)
    [due] = api.read_deployment_by_name("adoption/idle").schedules
    assert due.schedule.timezone == "Asia/Tokyo"
    assert (
        "only when triggered" in bandgate("schedule", write_study(name="idle"), "--pool=empty").out
    )
    assert api.read_deployment_by_name("adoption/idle").schedules == []


@pytest.mark.parametrize(
    ("patience", "timeout", "message"),
    [(0, "5m", "prefect worker start --pool empty"), (300, "1s", "no verdict within 1 s")],
)
def test_a_run_that_nobody_takes_is_given_up_and_cancelled(
    api, unserved, bandgate, monkeypatch, patience, timeout, message
):
    monkeypatch.setattr(triggering, "_SECONDS_FOR_A_WORKER", patience)
    result = bandgate("trigger", "idle", "--timeout", timeout)

    assert (result.code, result.out) == (1, "")
    assert message in result.err
    assert newest_run(api, "idle").state.is_cancelled()


def test_a_run_marked_adopted_by_hand_does_not_pass(api, adopted, unserved, bandgate):
    borrowed = json.loads((adopted / "verdict.json").read_text())["mlflow_run_id"]

    def mark():
        run = eventually(
            lambda: (run := newest_run(api, "idle")) and not run.state.is_final() and run
        )
        api.set_flow_run_state(run.id, Completed(name="ADOPT", message=borrowed), force=True)

    marking = in_background(mark)
    result = bandgate("trigger", "idle")
    marking.result()

    assert (result.code, result.out) == (1, "")
    assert "left no verdict" in result.err


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"schedule": "every Monday"}, "no cron line"),
        ({"schedule": "61 3 * * 1"}, "no cron line"),
        ({"schedule": "0 3 31 2 *"}, "ever comes due"),
        ({"schedule": "0 0 3 * * 1"}, "no cron line"),
        ({"name": "first"}, "both named 'first'"),
        ({"name": "cards/eu"}, "cannot name a deployment"),
        ({"name": "payments#2"}, "cannot name a deployment"),
        ({"name": "payments.py"}, "cannot name a deployment"),
        ({"seeds": 0}, "seeds"),
    ],
)
def test_a_mistake_in_one_study_registers_none(api, bandgate, keys, message):
    first = write_study(payments(500), file="first.yaml", name="first")
    result = bandgate("schedule", first, write_study(**keys))

    assert result.code == 2
    assert message in result.err
    assert "study.yaml" in result.err
    assert "first" not in [deployment.name for deployment in api.read_deployments()]


def test_check_only_warns_of_a_cron_line_that_schedule_refuses(api, bandgate):
    result = bandgate("check", write_study(payments(), schedule="every Monday"))
    assert result.code == 0
    assert "warning: schedule: 'every Monday' is no cron line" in result.err


def test_studies_may_have_their_own_modules_of_one_name(stack, api, unserved, bandgate):
    for team in ("Red", "Blue"):
        Path(team).mkdir()
        Path(team, "ours.py").write_text(f"from tests.learners import Product as {team}")
        arms = {"rule": {"learner": f"ours:{team}"}}
        write_study(file=f"{team}/study.yaml", name=team, data="../payments.parquet", arms=arms)
    result = bandgate("schedule", "Red", "Blue", "--pool", "empty")
    assert result.code == 0, result.err


def test_wrong_names_limits_passwords_and_no_server_are_wrong_usage(
    api, unserved, bandgate, monkeypatch
):
    def refusal(*arguments):
        result = bandgate(*arguments)
        assert result.code == 2
        return result.err

    assert "Did you mean 'idle'?" in refusal("trigger", "idel")
    assert "90s, 30m or 2h" in refusal("trigger", "idle", "--timeout", "0")
    assert "no time zone" in refusal("schedule", "study.yaml", "--time-zone", "Berlin")
    with settings.temporary_settings({settings.PREFECT_API_AUTH_STRING: "team:mistyped"}):
        assert "PREFECT_API_AUTH_STRING" in refusal("trigger", "idle")
    monkeypatch.delenv("PREFECT_API_URL")
    assert "PREFECT_API_URL is not set" in refusal("schedule", "study.yaml")


@contextmanager
def webhook():
    received = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


def test_the_documented_automation_hears_of_changes_and_not_of_repeats(api, monkeypatch):
    name = 'cards "EU"'
    show = flow(lambda kind: ui.show_verdict(name, verdict_of(kind)), name="show")

    def events():
        wanted = {"event": {"name": ["bandgate.verdict.changed"]}, "order": "ASC"}
        found = api.request("POST", "/events/filter", json={"filter": wanted}).json()["events"]
        assert all("flow-run" in str(event["related"]) for event in found)
        return [event["payload"] for event in found if event["payload"]["study"] == name]

    with webhook() as (url, received):
        monkeypatch.setenv("WEBHOOK_URL", url)
        exec(documented("python"), {})
        monkeypatch.setattr(EventsWorker, "send", lambda *_: None)  # as if no websocket opened
        for kind in ("keep", "keep", "adopt"):
            show(kind)
        eventually(lambda: {"text": f"{name} is now ADOPT"} in received)
        eventually(lambda: any(payload["verdict"] == "ADOPT" for payload in events()))

    assert [(e["previous"], e["verdict"]) for e in events()] == [(None, "KEEP"), ("KEEP", "ADOPT")]
    assert events()[-1]["lift"] == verdict_of("adopt").lift.model_dump()
    assert all(f"`{key}`" in PAGE for key in events()[-1])


def test_prefect_cloud_hears_of_a_change_once_a_websocket_opens(api, caplog, monkeypatch):
    """Cloud's client, whose websocket this server refuses, and then a stand-in that takes it."""
    show = flow(lambda: ui.show_verdict("cloudy", verdict_of("adopt")), name="show")
    cloud = {settings.PREFECT_CLOUD_API_URL: str(api.api_url)[:-1], settings.PREFECT_API_KEY: "k"}
    monkeypatch.setattr(ui.log, "handlers", [caplog.handler])
    monkeypatch.setattr(EventsWorker, "instance", Mock())  # which sends Prefect's own events
    heard = []
    with settings.temporary_settings(cloud), serve(heard.extend, "127.0.0.1", 0) as socket:
        show()
        assert "could not be told that the verdict changed" in caplog.text
        assert [each.description for each in api.read_artifacts() if each.key == "verdict-cloudy"]

        threading.Thread(target=socket.serve_forever, daemon=True).start()
        url = f"ws://127.0.0.1:{socket.socket.getsockname()[1]}"
        monkeypatch.setattr("prefect.events.clients.events_in_socket_from_api_url", lambda _: url)
        show()
        show()
        [event] = map(json.loads, eventually(lambda: heard))

    assert (event["payload"]["previous"], event["payload"]["verdict"]) == (None, "ADOPT")
    assert "flow-run" in str(event["related"])


def test_a_server_that_refuses_the_verdict_costs_only_a_warning(api, caplog, monkeypatch):
    monkeypatch.setattr(ui.log, "handlers", [caplog.handler])
    with settings.temporary_settings({settings.PREFECT_API_AUTH_STRING: "team:mistyped"}):
        ui.show_verdict("payments", verdict_of("adopt"))
    assert "could not be told the verdict" in caplog.text


def test_a_database_shared_without_a_server_draws_a_warning(stack, api, caplog, monkeypatch):
    server = stack.environment("mlflow")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server["MLFLOW_BACKEND_STORE_URI"])
    monkeypatch.setenv("PGPASSWORD", server["PGPASSWORD"])
    monkeypatch.setattr(ui.log, "handlers", [caplog.handler])
    Tracker(home(), load_study(write_study(payments(50), name="direct")), "flow run")

    assert "this machine's disk" in caplog.text and "`mlflow server`" in caplog.text


def test_users_text_stays_text_in_markdown():
    text = f"```\n{MARKUP}\n````\n# ![x](y)"
    [block] = MarkdownIt().parse(ui.code_block(text))
    assert (block.type, block.content) == ("fence", text + "\n")


def test_ctrl_c_on_schedule_ends_its_run_pauses_it_and_leaves_no_process(
    stack, api, scheduler, bandgate
):
    def interrupt():
        eventually((stack.studies / "stalling").exists)
        family = psutil.Process(scheduler.pid).children(recursive=True)
        os.killpg(scheduler.pid, signal.SIGINT)
        return family

    interrupting = in_background(interrupt)
    result = bandgate("trigger", "slow", "--timeout", "10m")

    assert (result.code, result.out) == (1, "")
    assert scheduler.wait(120) == 0
    assert psutil.wait_procs(interrupting.result(), timeout=60)[1] == []
    assert api.read_deployment_by_name("adoption/payments").paused
    assert "Traceback" not in stack.log("schedule-payments")


def test_no_password_is_in_any_output_log_database_or_stored_file(stack, adopted):
    passwords = [compose.DATABASE_PASSWORD, compose.PREFECT_PASSWORD, compose.MLFLOW_PASSWORD]
    logins = [base64.b64encode(f"team:{password}".encode()) for password in passwords]
    files = [path for folder in (stack.folder, adopted) for path in folder.rglob("*")]
    stored = {path: path.read_bytes() for path in files if path.is_file()}
    stored |= {db: stack.postgres_tool("pg_dump", db).encode() for db in ("prefect", "mlflow")}

    run_id = json.loads((adopted / "verdict.json").read_text())["mlflow_run_id"].encode()
    assert all(run_id in stored[place] for place in ("prefect", "mlflow"))
    for secret in (b"passw0rd", b"secret-0-", *logins):
        leaks = [place for place, content in stored.items() if secret in content]
        assert [place for place in leaks if place != stack.studies / "payments.parquet"] == []


def test_compose_publishes_on_loopback_only_and_holds_no_password():
    services = compose.COMPOSE["services"].values()
    ports = [port for service in services for port in service.get("ports", [])]
    assert ports == ["127.0.0.1:4200:4200", "127.0.0.1:5000:5000"]
    for service in services:
        for name, value in service["environment"].items():
            assert value.startswith("${") == bool(re.search("PASSWORD|AUTH", name))
