"""From frames to answers: segmenting, calibration, adapting and model files."""
