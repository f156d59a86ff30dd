"""Run every notebook from a clean kernel, and store its outputs."""

import time
from pathlib import Path

import nbformat
from nbclient import NotebookClient

HERE = Path(__file__).parent

if __name__ == "__main__":
    for path in sorted(HERE.glob("*.ipynb")):
        notebook, start = nbformat.read(path, as_version=4), time.monotonic()
        resources = {"metadata": {"path": HERE}}
        NotebookClient(notebook, timeout=600, resources=resources, record_timing=False).execute()
        for cell in notebook.cells:
            # Progress bars go to stderr, and would only clutter the stored page.
            if cell.cell_type == "code":
                cell.outputs = [out for out in cell.outputs if out.get("name") != "stderr"]
        nbformat.write(notebook, path)
        print(f"{path.name}: {time.monotonic() - start:.0f} s")
