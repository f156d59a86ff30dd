"""Run notebooks from a clean kernel, and store their outputs.

Each conclusion is backed by assertions. With `--seed N` they are checked under another seed, and
nothing is stored.
"""

import argparse
import os
import time
from pathlib import Path

import nbformat
from joblib import Parallel, delayed
from nbclient import NotebookClient

HERE = Path(__file__).parent


def run(path, seed):
    start = time.monotonic()
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    cells[0].source = cells[0].source.replace("SEED = 0", f"SEED = {seed}")
    resources = {"metadata": {"path": HERE}}
    NotebookClient(notebook, timeout=600, resources=resources, record_timing=False).execute()
    for cell in cells:
        # Progress bars go to stderr, and would only clutter the stored page. A warning is a fault.
        errors = "".join(out.text for out in cell.outputs if out.get("name") == "stderr")
        if "Warning" in errors:
            raise RuntimeError(f"{path.name} warns: {errors}")
        cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
    if seed == 0:
        nbformat.write(notebook, path)
    print(f"{path.name}: {time.monotonic() - start:.0f} s", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, default=sorted(HERE.glob("*.ipynb")))
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    os.environ.pop("MPLBACKEND", None)  # only the kernel's own backend stores the pictures
    # A notebook often uses only one core. The last ones are the longest, so they start first.
    Parallel(2)(delayed(run)(path, options.seed) for path in reversed(options.notebooks))
