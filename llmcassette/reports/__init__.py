"""Reports. A command builds a `model.Report`, and `text`, `markdown`, `html` or `json` renders it.

Whatever a model or a user wrote stays text in every format.
"""
