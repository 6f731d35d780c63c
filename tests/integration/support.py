"""What the tests of whole runs and of single modules share."""

import os
import shlex
from functools import partial
from unittest import mock

from ollama_deploy import playbook, transaction_steps
from tests.lab.inventory import default_variables
from tests.lab.waiting import until

TAG = "smol:135m-instruct-q4_K_M"
SERVED = "smol:135m-instruct-q4_K_M-fit"
# One small plan, whatever the host's RAM, so that a load is quick.
SMALL = {"ollama_models": [{"name": TAG, "context": 2048}], "ollama_parallel": 1}
STORE = "/usr/share/ollama/.ollama/models"
DROP_INS = "/etc/systemd/system/ollama.service.d"
DROP_IN = f"{DROP_INS}/override.ollama-deploy.conf"


def deploy(lab, host, *arguments, **variables):
    return lab.playbook(lab.inventory(host, **SMALL | variables), "site.yml", *arguments)


def refusal(run):
    """The message that a failed run ends with, on one line."""
    assert run.rc == 2, "the run should have failed"
    return " ".join(run.failures[-1].split())


def module(lab, host, short_name, check=False, **arguments):
    return lab.module(host, f"ollama_deploy.core.ollama_{short_name}", arguments, check)


def step(lab, host, name, **options):
    return module(lab, host, "step", step=name, options=options)


def plan(lab, host, survey=None, **changes):
    """What the role would decide now, at the cost of one module unless a survey is given."""
    variables = default_variables(lab.server.url) | SMALL | changes
    show = playbook.check_settings(variables, False).get("names_to_show", [])
    asked = {"models_dir": changes.get("ollama_models_dir"), "show": show}
    survey = survey or module(lab, host, "survey", **asked)["survey"]
    with mock.patch.dict(os.environ, XDG_CACHE_HOME=str(lab.directory / "cache")):
        planned = playbook.plan_deployment(survey, variables, playbook.describe(variables, survey))
    if planned["refusal"]:
        return planned
    return {**planned, "for_host": transaction_steps.plan_for_host(planned, variables)}


def run_stage(lab, host, stage, planned, **changes):
    """One stage of a transaction, with the given parts of its plan replaced."""
    generation = host.run("cat /run/ollama-deploy/generation", check=False).stdout
    options = {"stages": [stage], "generation": generation, "only_verify": False}
    return step(lab, host, "transact", plan=planned["for_host"] | changes, **options)


def sync_models(lab, host, planned, **pulling):
    return run_stage(lab, host, "models", planned, pulling=planned["for_host"]["pulling"] | pulling)


def prepare_store(lab, host, path, **variables):
    return run_stage(lab, host, "server", plan(lab, host, **variables), store=path)


def answer(host, model=SERVED):
    options = {"temperature": 0, "num_predict": 10}
    request = {"model": model, "prompt": "What is the capital of France?", "options": options}
    return host.api("/api/generate", request)["response"]


def server_pid(host):
    return int(host.run("systemctl show --property=MainPID --value ollama").stdout)


def server_environment(host, user="ollama"):
    block = host.run(f"cat /proc/{server_pid(host)}/environ", user=user).stdout
    return dict(entry.split("=", 1) for entry in block.split("\0") if entry)


def stored_names(host):
    return {model["name"] for model in host.api("/api/tags")["models"]}


def weights_file(lab, tag=TAG, store=STORE):
    digest = lab.server.registry.weights_digest(tag)
    return shlex.quote(f"{store}/blobs/{digest.replace(':', '-')}")


def weights_sent_to(lab, host):
    """Bytes of any large blob. The controller's reads of headers do not count."""
    sent = (
        r.bytes_served for r in lab.server.requests_for("/storage/") if r.client == host.address
    )
    return sum(size for size in sent if size > 100_000)


def spoil_weights(registry, tag):
    """Move a tag to a file that loads, and answers nonsense."""
    sound = registry.answer("GET", registry.weights_path(tag)).open().read()
    header_bytes = 2_000_000
    manifest = registry.manifest(tag)
    weights = next(row for row in manifest["layers"] if row["size"] == len(sound))
    weights["digest"] = registry.add_blob(sound[:header_bytes].ljust(len(sound), b"\0"))
    registry.publish(tag, manifest)


def files_of(host):
    """Changes if anything is written where a deployment would write."""
    folders = "/etc /usr/local /usr/share/ollama /var/lib/ollama-deploy /var/lib/dpkg /mnt /srv"
    listing = f"find {folders} -type d -print -o -printf '%p %s %T@ %u %m\\n'"
    return set(host.run(listing, check=False).stdout.splitlines())


wait_for = partial(until, seconds=120, pause=0.05)  # for what a test host does
