"""The page that `lipread app` serves: teach phrases at the camera, and it speaks them."""
