import re
from pathlib import Path

from monai_semiweak.engine.plan import Plan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"), *ROOT.glob("bundles/*/docs/*.md")]


def test_every_key_of_the_plan_is_described():
    schema, page = Plan.model_json_schema(), (ROOT / "docs/plan.md").read_text("utf-8")
    keys = {key for part in (schema, *schema["$defs"].values()) for key in part.get("properties", ())}
    assert len(keys) > 50 and not {key for key in keys if f"`{key}`" not in page}


def test_every_link_leads_to_a_file_and_a_heading():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text("utf-8"))
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    broken = []
    for page in PAGES:
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            broken += [(page.name, name, anchor)] * (
                not target.exists() or bool(anchor) and anchor not in anchors(target)
            )
    assert not broken
