"""An evaluation as one HTML file, with no script and nothing to fetch.

`sections` says what is in it, `charts` and `markup` draw that, and `page` writes the file.
"""

from sba_infer.evaluation.report.page import REPORT, save_report

__all__ = ["REPORT", "save_report"]
