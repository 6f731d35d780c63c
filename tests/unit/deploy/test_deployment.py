import pytest

from ollama_deploy.deploy.removal import plan_removal
from ollama_deploy.errors import DeployError
from ollama_deploy.units import GIB
from tests.unit.deploy.builders import STORE, UBUNTU, deployment, hand_set, settings, store, survey

INSTALLED = {"binary": "/usr/local/bin/ollama", "version": "0.24.0"}
MINE = "registry.ollama.ai/library/mine:latest"


@pytest.mark.parametrize(
    "system", [{"version": "22.04"}, {"version": "26.04"}, {"id": "debian", "version": ""}]
)
def test_the_targets_are_accepted(system):
    assert deployment(survey(system=UBUNTU | system)).plan.fits


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"system": UBUNTU | {"version": "20.04", "name": "Ubuntu 20.04"}}, "runs Ubuntu 20.04"),
        ({"system": UBUNTU | {"id": "debian", "version": "11"}}, "Debian 12 or later"),
        ({"system": UBUNTU | {"systemd": False}}, "systemd is not running"),
        ({"system": UBUNTU | {"architecture": "riscv64"}}, "This host is riscv64"),
        ({"unit_masked": True}, "systemctl unmask ollama"),
        ({"checkpoint_damage": "index.json is damaged"}, "index.json is damaged"),
        ({"stores": {STORE: store(refusal="A newer ollama-deploy")}}, "A newer ollama-deploy"),
        ({"gpus": [{"address": "a", "vendor": "1002", "device": "744c"}]}, "ollama_backend: cpu"),
        ({"unmounted": ["/usr/share/ollama"]}, "which is not mounted"),
        ({"release": {"binary": "/snap/bin/ollama", "replaceable": False}}, "something else"),
        ({"stores": {STORE: store(free_bytes=3 * GIB)}}, "ollama_models_dir"),
        ({"assignments": hand_set(OLLAMA_HOST="0.0.0.0")}, "ollama_allow_from"),
        ({"assignments": hand_set(OLLAMA_MODELS="~/models")}, "not a plain full path"),
        ({"assignments": hand_set("/etc/x.env", True, OLLAMA_NUM_PARALLEL="9")}, "/etc/x.env"),
    ],
)
def test_a_host_is_refused_with_the_reason(changes, message):
    with pytest.raises(DeployError, match=message):
        deployment(survey(**changes))


def test_a_served_name_never_replaces_a_model_of_the_users():
    host = survey(stores={STORE: store(tags={MINE: "0"}, irreplaceable_tags=[MINE])})
    with pytest.raises(DeployError, match="already the name of another model"):
        deployment(host, models=[{"name": "qwen3:8b", "serve_as": "mine"}])


def test_the_version_is_the_pinned_one_then_the_installed_one_then_the_default():
    host = survey(release=INSTALLED)
    assert deployment(host, version="v0.20.7").installation.version == "0.20.7"
    assert deployment(host).installation.reason is None
    assert deployment().installation.version == "0.40.16"


def test_the_docker_image_is_pinned_and_its_tag_gives_the_version():
    assert deployment(install_method="docker").installation.image == "ollama/ollama:0.40.16"
    own = deployment(install_method="docker", docker_image="mirror.example:5000/ollama:0.24.0")
    assert own.installation.version == "0.24.0"


def test_the_deployed_plan_stays_until_the_inventory_or_the_hardware_changes():
    busy = deployment(survey(memory={"total_bytes": 32 * GIB, "available_bytes": 14 * GIB}))
    record = busy.record.model_dump(mode="json")

    def choices(ram_bytes=32 * GIB, **variables):
        return deployment(survey(ram_bytes, record=record), **variables).plan.choices()

    assert choices() == choices(32 * GIB - 2**20) == busy.plan.choices()
    assert choices(64 * GIB) != busy.plan.choices()
    assert choices(priority="context") != busy.plan.choices()


def test_our_own_loaded_model_does_not_count_as_held():
    memory = {"total_bytes": 32 * GIB, "available_bytes": 11 * GIB}
    loaded = survey(memory=memory, server={"anonymous_bytes": 20 * GIB})
    assert deployment(loaded).plan == deployment(survey(32 * GIB)).plan


def test_a_record_of_the_first_format_is_read():
    record = {
        "format": 1,
        "inputs": "0",
        "applied": "0",
        "version": "0.20.7",
        "store": "/srv/ollama",
        "store_mount_point": "/",
        "choices": {
            "parallel": 1,
            "kv_cache_type": "f16",
            "models": [{"name": "qwen3:8b", "tag": "qwen3:8b", "context": 4096, "batch": 512}],
            "spread": False,
            "default_context": 4096,
            "prompt_cache_mib": None,
            "checkpoints": None,
        },
    }
    decided = deployment(survey(record=record, stores={STORE: store(), "/srv/ollama": store()}))
    assert (decided.store, decided.installation.version) == ("/srv/ollama", "0.20.7")


def test_a_hand_set_value_stays_unless_the_inventory_sets_it():
    host = survey(assignments=hand_set(OLLAMA_KEEP_ALIVE="1h", OLLAMA_HOST="127.0.0.1:9000"))
    kept = deployment(host)
    assert "OLLAMA_KEEP_ALIVE" not in kept.environment.public
    assert (kept.environment.keep_alive_seconds, kept.bind.port) == (3600, 9000)
    assert "Replaces OLLAMA_KEEP_ALIVE=1h" in deployment(host, keep_alive="2h").notes[0]


@pytest.mark.parametrize(("text", "seconds"), [("1d", 300), ("forever", 300), ("-1", -1), ("0", 0)])
def test_a_hand_set_keep_alive_is_read_as_ollama_reads_it(text, seconds):
    host = survey(assignments=hand_set(OLLAMA_KEEP_ALIVE=text))
    assert deployment(host).environment.keep_alive_seconds == seconds


def test_the_sandbox_leaves_a_store_in_a_home_or_in_tmp_visible():
    def service(path):
        return deployment(survey(stores={path: store()}), models_dir=path).service.reach

    assert not service("/home/me/models").hide_homes
    assert not service("/tmp/models").private_tmp
    assert service("/srv/models").writable_paths == ("/srv/models", "/usr/share/ollama")


def test_uninstalling_does_not_reopen_a_hand_set_public_bind():
    removal = plan_removal(survey(assignments=hand_set(OLLAMA_HOST="0.0.0.0")), settings())
    assert (removal.leave_stopped, removal.remove_models) == (True, False)


def test_models_in_a_logins_home_are_pointed_out():
    stores = {STORE: store(), "/home/me/.ollama/models": store(blobs=["0"], blob_bytes=GIB)}
    assert "/home/me/.ollama/models holds 1.0 GiB" in deployment(survey(stores=stores)).notes[0]


def test_preloaded_models_are_sized_to_stay_loaded_together():
    models = [{"name": name, "preload": True} for name in ("qwen3:8b", "llama3.1:8b")]
    assert deployment(models=models).environment.public["OLLAMA_MAX_LOADED_MODELS"] == "2"


@pytest.mark.parametrize(
    "change",
    [
        {"sandbox": False},
        {"keep_alive": "1h"},
        {"version": "0.20.7"},
        {"environment": {"HF_TOKEN": "x"}},
        {"models": [{"name": "qwen3:8b", "serve_as": "other"}]},
        {"models": [{"name": "qwen3:8b", "preload": True}]},
        {"full_check": True},
    ],
    ids=str,
)
def test_the_fast_path_is_only_for_the_state_that_passed(change):
    passed = {"plan": deployment(survey(release=INSTALLED)).record.applied}
    host = survey(release=INSTALLED, server={"version": "0.24.0", "last_pass": passed})
    assert deployment(host).is_in_place
    assert not deployment(host, **change).is_in_place


def test_a_secret_goes_to_the_host_and_into_nothing_that_is_shown():
    made, other = (deployment(environment={"HF_TOKEN": value}) for value in ("s3cret", "other"))
    files = made.for_host(settings(environment={"HF_TOKEN": "s3cret"}))["files"]
    assert [file["secret"] for file in files if "s3cret" in (file["text"] or "")] == [True]
    assert made == other
