"""Entropy, the selectors, confidence and their weights: pure functions."""

from situ_agent.selection.calibration import Calibration, default_calibration
from situ_agent.selection.entropy import (
    MASKED_LOGPROB,
    TOP_K,
    UNKNOWN_ENTROPY,
    answer_entropy,
    distribution_sample,
    log_perplexity,
    mean_entropy,
    token_entropy,
)
from situ_agent.selection.evidence import answer_key, by_evidence, confidence, evidence_score, evidence_scores
from situ_agent.selection.selectors import SELECTORS, Selector, at_random, selector_name, selector_named

__all__ = [
    "MASKED_LOGPROB",
    "SELECTORS",
    "TOP_K",
    "UNKNOWN_ENTROPY",
    "Calibration",
    "Selector",
    "answer_entropy",
    "answer_key",
    "at_random",
    "by_evidence",
    "confidence",
    "default_calibration",
    "distribution_sample",
    "evidence_score",
    "evidence_scores",
    "log_perplexity",
    "mean_entropy",
    "selector_name",
    "selector_named",
    "token_entropy",
]
