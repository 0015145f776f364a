"""The distribution, installed and used away from the checkout."""

import ast
import json
import shutil
import subprocess

import pytest
from support.kernels import ROOT, run_python
from support.runs import array_manifest

MAY_IMPORT = {
    "seqbatch": set(),
    "diffnet": {"seqbatch"},
    "hmm": {"seqbatch"},
    "manifold": {"seqbatch"},
    "tracking": {"manifold", "seqbatch"},
}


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
    for name in (*MAY_IMPORT, "lipread"):
        for file in (ROOT / name).rglob("*.*"):
            assert "__pycache__" in file.parts or (site / file.relative_to(ROOT)).exists()
    array_manifest(tmp_path / "data")
    installed(
        site / "bin/lipread", "train", "data=manifest", "data.root=data/clips.csv", "run_dir=run"
    )
    assert (
        json.loads(installed(site / "bin/lipread", "evaluate", "run", "--json"))["accuracy"] > 0.8
    )


@pytest.mark.parametrize("package", MAY_IMPORT)
def test_imports_run_downward_only(package):
    imported = set()
    for file in (ROOT / package).rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = (
                    [node.module]
                    if isinstance(node, ast.ImportFrom)
                    else [a.name for a in node.names]
                )
                imported |= {name.split(".")[0] for name in names}
    assert imported & {*MAY_IMPORT, "lipread", "hydra"} <= {package, *MAY_IMPORT[package]}


def test_help_does_not_wait_for_torch_or_hydra():
    code = "import sys, lipread.cli; print({'torch', 'hydra', 'numpy'} & set(sys.modules))"
    assert run_python("-c", code).strip() == "set()"
