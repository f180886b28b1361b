"""Installing as others do, outside the checkout."""

import shlex
import shutil
import subprocess
import sys

import httpx
import pytest

from tests.service.processes import Service
from tests.service.test_compose import ROOT
from tests.texts import names

pytestmark = [pytest.mark.install, pytest.mark.timeout(1200)]


def assert_works(environment, folder):
    folder.mkdir()
    for name in ("api", "workers", "model_core"):
        (folder / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    (folder / "names.txt").write_text("\n".join(names()))
    service = Service(folder / "home")
    service.program, service.cwd = environment / "bin/charloom", folder
    with service:
        assert (
            len(service.cli("train", "names.txt", "--unit", "line", "--steps", 30).stdout.split())
            == 10
        )
        web = ROOT / "api/web"
        for file in [*web.rglob("*.*js"), *web.rglob("*.css"), *web.rglob("*LICENSE")]:
            served = httpx.get(f"{service.url}/static/{file.relative_to(web)}", trust_env=False)
            assert served.is_success, file


def test_the_dockerfile_s_steps_a_wheel_and_a_git_url(tmp_path):
    environment, context = tmp_path / "environment", tmp_path / "context"
    subprocess.run([sys.executable, "-m", "venv", environment], check=True)
    context.mkdir()

    def pip(*words):
        subprocess.run([environment / "bin/pip", "--quiet", *words], cwd=context, check=True)

    let_in = {line[1:] for line in (ROOT / ".dockerignore").read_text().split() if line[0] == "!"}
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines():
        if line.startswith("COPY"):
            _, *sources, target = line.split()
            assert set(sources) <= let_in
            for source in sources:
                (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(
                    ROOT / source, context / target
                )
        elif line.startswith("RUN pip"):
            # This machine's own index stands in for PyTorch's.
            pip(*shlex.split(line.partition("&&")[0].replace('--index-url "$TORCH_INDEX"', ""))[2:])
    assert_works(environment, tmp_path / "image")

    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    for name, source in {
        "wheel": next(tmp_path.glob("*.whl")),
        "git": f"git+{ROOT.as_uri()}",
    }.items():
        pip("install", "--no-deps", "--force-reinstall", source)
        assert_works(environment, tmp_path / name)
