"""An evaluation as one HTML file, with no script and nothing to fetch.

`sections` says what is in it, `charts` and `markup` draw that, and `page` writes the file.
"""
