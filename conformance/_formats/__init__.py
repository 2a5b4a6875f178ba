"""What users store: case files, settings and known failures."""
