"""From a run to its logged model, and from that to its registered version, by their tags."""

from collections.abc import Mapping

from mlflow import MlflowClient
from mlflow.entities import LoggedModel, Run
from mlflow.exceptions import MlflowException

from bandgate_tasks.registry.entry import ADOPTED_FOR, SUPERIORITY

DIGEST = "model_sha256"
REGISTERED = "registered_as"
"""A logged model's tag once it has a version, in whichever registry."""
INITIAL, HAS_INCUMBENT, NO_SOUND_ARM = "initial_model", "none: incumbent", "none: failed"
"""The run's tag for the logged model that `promote --initial` ships, and what stands for none."""
SHIPPED, REFIT = "shipped_model", "refit"
"""The run's tags for the logged model that `promote --force` ships, and whether it is a refit."""


def latest_run(client: MlflowClient, study: str, tag: str, like: str = "%") -> Run | None:
    """The study's latest run that has such a tag."""
    experiment = client.get_experiment_by_name(study)
    assert experiment is not None
    runs = client.search_runs(
        [experiment.experiment_id], f"tags.{tag} LIKE '{like}'", max_results=1
    )
    return runs[0] if runs else None


def register(client: MlflowClient, name: str, model: LoggedModel, tags: Mapping[str, str]) -> int:
    """The model's version, made if it has none, with these tags. Hold the entry's lock."""
    if found := version_of(client, name, model):
        for key, value in tags.items():
            client.set_model_version_tag(name, str(found), key, value)
        return found
    client.set_logged_model_tags(model.model_id, {REGISTERED: name})
    made = client.create_model_version(
        name,
        model.artifact_location,
        run_id=model.source_run_id,
        tags={**model.tags, **tags},
        model_id=model.model_id,
    )
    return int(made.version)


def version_of(client: MlflowClient, name: str, model: LoggedModel) -> int | None:
    """The model's version, if it has one."""
    alike = client.search_model_versions(f"tags.{DIGEST} = '{model.tags[DIGEST]}'")
    return next((int(version.version) for version in alike if version.name == name), None)


def version_tags(client: MlflowClient, name: str, version: int) -> Mapping[str, str]:
    """A version's tags. One that was deleted has none."""
    try:
        return client.get_model_version(name, str(version)).tags
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return {}


def is_superior(client: MlflowClient, name: str, version: int) -> bool:
    """Whether a version was adopted for superiority."""
    return version_tags(client, name, version).get(ADOPTED_FOR, SUPERIORITY) == SUPERIORITY
