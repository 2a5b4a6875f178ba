"""What a case, a row of capabilities, a tensor and a backend are."""
