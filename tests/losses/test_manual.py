import re
from pathlib import Path


def test_the_manuals_examples_train_their_networks():
    page = (Path(__file__).parents[2] / "docs" / "losses.md").read_text(encoding="utf-8")
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert next(names["model"].embed.parameters()).grad.any() and names["network"].head.prototypes.grad.any()
