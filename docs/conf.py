project = "gpu-profiles"
extensions = ["myst_parser"]
exclude_patterns = ["_build"]
myst_heading_anchors = 3
html_theme = "pydata_sphinx_theme"
html_theme_options = {"header_links_before_dropdown": 4}
html_show_copyright = False
