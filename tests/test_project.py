"""The docs' examples run, and the package keeps its shape."""

import ast
import doctest
import graphlib
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import gibbsbound as gb
from gibbsbound.bayes import comparison
from gibbsbound.certificates import predictors

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
LAYERS = "bounds tables files features losses samplers priors models plots results studies".split()  # noqa: SIM905
FACES = ["baselines", "claims", "estimator", "cli", "__init__", "__main__"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_and_links_lead_somewhere(page, command, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, namespace)
        for line in re.findall(r"^gibbsbound (.*)", code, re.MULTILINE):
            assert command(*shlex.split(line, comments=True))[0] == 0
    plt.close("all")
    for link in re.findall(r"\]\(([^):#]+)[)#]", text):
        assert (page.parent / link).exists()


def test_every_public_name_exists_and_is_in_the_reference():
    reference = (ROOT / "docs/reference.md").read_text("utf-8") + (
        ROOT / "docs/diagnostics.md"
    ).read_text("utf-8")
    for module in (gb, gb.bounds, gb.baselines, gb.claims):
        for name in set(module.__all__) - {"__version__"}:
            assert getattr(module, name).__doc__ and re.search(rf"[`.]{name}\b", reference), name


def test_imports_point_one_way():
    def rank(name):
        return (LAYERS + FACES).index(name) if name in LAYERS + FACES else -1

    for path in (ROOT / "gibbsbound").rglob("*.py"):
        own = path.relative_to(ROOT / "gibbsbound").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gibbsbound"):
                for part in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert rank(part) <= rank(own), f"{path} imports {part}"


def test_no_import_cycle_even_inside_a_function():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "gibbsbound").rglob("*.py")
    }
    graph = {name: set() for name in paths}
    for name, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom):
                whole = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[name] |= {own if own in paths else node.module for own in whole}
    order = list(graphlib.TopologicalSorter(graph).static_order())
    assert order.index("gibbsbound.results.wording") < order.index("gibbsbound.results.certificate")


def test_only_the_choice_of_explorer_asks_what_kind_of_loss_there_is():
    askers = {
        path.name
        for path in (ROOT / "gibbsbound").rglob("*.py")
        if path.parent.name != "losses"
        and re.search(r"\.(counts|smooth)\b", path.read_text("utf-8"))
    }
    assert askers == {"choosing.py"}


def public_objects():
    for module in (gb, gb.bounds, gb.baselines, gb.claims):
        for name in module.__all__:
            if callable(getattr(module, name)):
                yield pytest.param(getattr(module, name), id=name)
    for name in ("Gibbs", "Vote", "Single", "Mean", "Probability"):
        yield pytest.param(getattr(predictors, name), id=name)
    yield pytest.param(comparison.Contender, id="Contender")


@pytest.mark.parametrize("public", public_objects())
def test_each_docstring_stands_alone_and_its_examples_run(public, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Examples" in public.__doc__ and "As for" not in public.__doc__
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], rows := {})
    examples = doctest.DocTestParser().get_doctest(public.__doc__, rows, public.__name__, None, 0)
    outcome = doctest.DocTestRunner().run(examples)
    plt.close("all")
    assert outcome.attempted and not outcome.failed
