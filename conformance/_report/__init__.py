"""Results, gathered and shown: on a terminal, as JSON, as Markdown and as HTML."""
