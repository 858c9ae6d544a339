"""Pictures of a fitted model. Each function draws on the Matplotlib axes given, or on new ones."""

from likely.plot.distributions import histogram, histograms
from likely.plot.neighbourhood import item_map
from likely.plot.planes import contours, gaussians, surface
from likely.plot.recommending import cost, popularity, quality, ratings
from likely.plot.series import timeline
from likely.plot.thresholds import precision_recall, scores

__all__ = [
    "contours",
    "cost",
    "gaussians",
    "histogram",
    "histograms",
    "item_map",
    "popularity",
    "precision_recall",
    "quality",
    "ratings",
    "scores",
    "surface",
    "timeline",
]
