"""The docs' examples run, and the package keeps its shape."""

import ast
import doctest
import graphlib
import inspect
import pkgutil
import re
import shlex
import subprocess
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import gibbsbound as gb
from gibbsbound.bayes import comparison
from gibbsbound.certificates import predictors

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [page for page in PAGES if "```python" in page.read_text("utf-8")]
ROOMS = [
    "bounds", "storage", "engine", "tables", "features", "usercode", "losses", "kernels", "priors",
    "plots", "models", "problems", "studies", "certificates", "selection", "sweeps", "bayes",
    "calibration",
]  # fmt: skip
FACES = ["loading", "baselines", "claims", "estimator", "cli", "__init__", "__main__"]

SOURCES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts): path.read_text("utf-8")
    for path in (ROOT / "gibbsbound").rglob("*.py")
}


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.name)
def test_the_manuals_examples_run(page, command, tmp_path, monkeypatch):
    (tmp_path / "data").symlink_to(ROOT / "data")
    monkeypatch.chdir(tmp_path)
    text, namespace = page.read_text("utf-8"), {}
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(code, namespace)
        for line in re.findall(r"^gibbsbound (.*)", code, re.MULTILINE):
            assert command(*shlex.split(line, comments=True))[0] == 0
    plt.close("all")


def test_every_public_name_is_in_the_reference():
    pages = "".join(page.read_text("utf-8") for page in (ROOT / "docs/api").iterdir())
    listed = set(re.findall(r"auto(?:class|function):: (\w+)", pages))
    public = {
        name for module in (gb, gb.bounds, gb.baselines, gb.claims) for name in module.__all__
    }
    assert public - listed == {"__version__", "baselines", "bounds", "claims"}


def test_the_benchmarks_import_only_what_the_package_has():
    for path in (ROOT / "benchmarks").glob("*.py"):
        for name in imports(path.read_text("utf-8")):
            assert not name.startswith("gibbsbound") or pkgutil.resolve_name(name) is not None


def test_imports_point_one_way():
    def rank(name):
        return (ROOMS + FACES).index(name) if name in ROOMS + FACES else -1

    for path in (ROOT / "gibbsbound").rglob("*.py"):
        own = path.relative_to(ROOT / "gibbsbound").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("gibbsbound"):
                for part in node.module.split(".")[1:2] or [alias.name for alias in node.names]:
                    assert rank(part) <= rank(own), f"{path} imports {part}"


def imports(source):
    """Yield all that some source may import when it runs, inside functions too."""
    tree = ast.parse(re.sub(r"if TYPE_CHECKING:\n(    .*\n|\n)+", "", source))
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            yield from (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))


def cycle(sources):
    graph = {name: set(imports(source)) - {name} for name, source in sources.items()}
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]


def test_no_import_cycle_even_inside_a_function():
    assert cycle(SOURCES) is None
    late = "def late():\n    from gibbsbound.engine import pilot\n"
    assert cycle(SOURCES | {"gibbsbound.engine.target": late})


def test_the_engine_loads_nothing_of_tables_models_or_results():
    modules = ", ".join(name for name in SOURCES if name.startswith("gibbsbound.engine."))
    program = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    rooms = {name.split(".")[1] for name in loaded if name.startswith("gibbsbound.")}
    assert rooms & {*ROOMS, *FACES} == {"bounds", "storage", "engine"} and "numba" not in loaded


def test_no_file_is_too_long_to_read():
    assert {name for name, source in SOURCES.items() if source.count("\n") > 400} == set()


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
    if "Parameters" in public.__doc__:
        lines = re.findall(r"^ *(\w+(?:, \w+)*)(?: : .*)?$", public.__doc__, re.MULTILINE)
        described = {name for line in lines for name in line.split(", ")}
        internal = {"_probe", "tabulated"}
        assert set(inspect.signature(public).parameters) - internal <= described
    page = (ROOT / "docs/reference.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], rows := {})
    examples = doctest.DocTestParser().get_doctest(public.__doc__, rows, public.__name__, None, 0)
    outcome = doctest.DocTestRunner().run(examples)
    plt.close("all")
    assert outcome.attempted and not outcome.failed
