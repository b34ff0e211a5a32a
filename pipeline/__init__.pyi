from .analysis.summary import summarize as summarize
