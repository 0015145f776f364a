"""The distribution, installed and used away from the checkout."""

import json
import shutil
import subprocess

from support.kernels import PACKAGES, ROOT, run_python
from support.runs import array_manifest


def test_a_wheel_built_from_a_git_url_trains_and_evaluates(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "runs", "build", "*.egg-info")
    )
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", "-C", source]
    for step in ["init"], ["add", "."], ["commit", "-m", "all"]:
        subprocess.run([*git, *step], check=True, capture_output=True)
    run_python("-m", "pip", "wheel", "--no-deps", "-w", tmp_path, f"git+{source.as_uri()}")
    run_python("-m", "pip", "install", "--no-deps", "--target", site, *tmp_path.glob("*.whl"))

    def installed(*arguments):
        return run_python(*arguments, cwd=tmp_path, PYTHONPATH=str(site))

    assert str(site) in installed("-c", "import lipread.configs as c; print(c.__file__)")
    for name in PACKAGES:
        for file in (ROOT / name).rglob("*.*"):
            assert "__pycache__" in file.parts or (site / file.relative_to(ROOT)).exists()
    array_manifest(tmp_path / "data")
    installed(
        site / "bin/lipread", "train", "data=manifest", "data.root=data/clips.csv", "run_dir=run"
    )
    assert (
        json.loads(installed(site / "bin/lipread", "evaluate", "run", "--json"))["accuracy"] > 0.8
    )


def test_help_does_not_wait_for_torch_or_hydra():
    code = "import sys, lipread.cli; print({'torch', 'hydra', 'numpy'} & set(sys.modules))"
    assert run_python("-c", code).strip() == "set()"
