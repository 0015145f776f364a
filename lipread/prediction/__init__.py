"""From segments to answers: pipelines, unknown words, parsing, confidence and model files."""
