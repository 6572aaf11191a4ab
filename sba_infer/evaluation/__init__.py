"""How a model does on labelled data: its figures and its worst mistakes. Private to the project."""

from sba_infer.evaluation.classes import ClassEvaluation, evaluate_classes
from sba_infer.evaluation.pairs import PairEvaluation, evaluate_pairs

__all__ = ["ClassEvaluation", "PairEvaluation", "evaluate_classes", "evaluate_pairs"]
