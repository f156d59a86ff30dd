"""The site that `make docs` builds. Its source is the whole project, so that links read alike."""

import gibbsbound

project, release = "gibbsbound", gibbsbound.__version__
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
include_patterns = ["index.md", "CHANGELOG.md", "data/README.md", "docs/**", "notebooks/*"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"  # `make notebooks` stores their outputs

default_role = "py:obj"
add_module_names = False
autodoc_typehints = "none"
autodoc_member_order = "alphabetical"
napoleon_custom_sections = [("Attributes", "params_style")]  # which may name several at once
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme, html_title = "furo", "gibbsbound"
html_static_path, html_css_files = ["site.css"], ["site.css"]
html_show_copyright = html_copy_source = False
