"""The Python in the docs and the docstrings runs, and their links lead somewhere."""

import doctest
import re
from importlib import import_module

import pytest
from support.kernels import PACKAGES, ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
WITH_EXAMPLES = [
    re.sub("^configs", "lipread.configs", ".".join(file.relative_to(ROOT).with_suffix("").parts))
    for package in (*PACKAGES, "configs")
    for file in sorted((ROOT / package).rglob("*.py"))
    if b">>> " in file.read_bytes()
]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def python_in(page):
    return "\n".join(
        re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    )


@pytest.mark.parametrize("page", [p for p in PAGES if python_in(p)], ids=lambda page: page.name)
def test_a_pages_python_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(python_in(page), page.name, "exec"), {"__name__": "docs"})


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_a_modules_examples_run_with_its_packages_public_names(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    module, package = (
        import_module(name.removesuffix(".__init__")),
        import_module(name.split(".")[0]),
    )
    public = {name: getattr(package, name) for name in package.__all__}
    assert not doctest.testmod(module, extraglobs=public, optionflags=doctest.ELLIPSIS).failed


@pages
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
