"""What a run consists of, and how each part of it is run. Pytest and the command line both sit on this."""
