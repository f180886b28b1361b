"""The examples of the README and the tutorial, as they are written."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.service.processes import CHARLOOM
from tests.texts import names, prose

ROOT = Path(__file__).parent.parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    ("page", "language"),
    [("README.md", "sh"), ("docs/tutorial.md", "sh"), ("docs/tutorial.md", "python")],
)
def test_the_examples_run(service, tmp_path, page, language):
    (tmp_path / "names.txt").write_text("\n".join(names(150)))
    (tmp_path / "plays.txt").write_text(prose(20))
    blocks = re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    # The service is running already.
    script = re.sub(r"(?m)^(make|source) .*", "", "".join(blocks))
    command = ["bash", "-e", "-c"] if language == "sh" else [sys.executable, "-c"]
    path = f"{Path(CHARLOOM).parent}:{service.env['PATH']}"
    environment = service.env | {"PATH": path, "no_proxy": "*"}
    done = subprocess.run([*command, script], cwd=tmp_path, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"\nma" in b"\n" + done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / (target or page.name)
        assert file.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", file.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]
