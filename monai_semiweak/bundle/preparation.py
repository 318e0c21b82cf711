"""What a run's configs do first."""

from monai.bundle import ConfigParser, ConfigWorkflow

from monai_semiweak.bundle.configs import PLANNED, RUN_CONFIGS
from monai_semiweak.bundle.guard import caller, differences, guard, plan_checksum, references
from monai_semiweak.engine.inference.loading import load_plan
from monai_semiweak.errors import InputError
from monai_semiweak.log import logger


def prepare(config_name: str, bundle: str | None = None, checksum: str | None = None) -> None:
    """Check the overrides. If the bundle's plan was edited after the config was written, the plan counts."""
    overrides, workflow = guard(config_name), caller(ConfigWorkflow)
    for id, value in overrides.items() if config_name == "train.json" else ():
        if "network_def" in references(value) and not id.startswith("train::trainer"):
            raise InputError(
                f"{id} uses @network_def, which only describes the network: each stage builds its own. "
                "Checkpoints are kept without a handler, and --init loads weights"
            )
    if not workflow or bundle is None:
        return
    plan, parser = load_plan(bundle), workflow.parser
    if plan_checksum(bundle) != checksum:
        fresh = ConfigParser(RUN_CONFIGS[config_name](plan, ""))
        untouched = [id for id in PLANNED[config_name] if not any(f"{id}::".startswith(f"{o}::") for o in overrides)]
        stale = [id for id in untouched if any(differences(fresh[id], parser[id]))]
        parser.update({id: fresh[id] for id in stale} | overrides)
        parser.parse(reset=True)
        if stale:
            logger.info(f"configs/plan.json was edited, so these follow it instead of the config: {', '.join(stale)}")
