"""Write the pretrained bundles' configs and scripts anew. Run it after changing code that they hold a copy of."""

import shutil
from pathlib import Path

from monai_semiweak.bundle.export import make_standalone
from monai_semiweak.engine.run_folder import RunFolder

for weights in Path(__file__).parents[1].glob("bundles/*/models/model.pt"):
    shutil.rmtree(weights.parents[1] / "scripts", ignore_errors=True)
    make_standalone(RunFolder(weights.parents[1]))
