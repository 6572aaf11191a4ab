"""An evaluation as one HTML file, with no script and nothing to fetch.

`sections` says what is in it, `charts` and `markup` draw that, and `page` writes the file.
"""

from sba_infer.cli.report.page import check_report, save_report

__all__ = ["check_report", "save_report"]
