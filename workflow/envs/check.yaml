channels:
  - conda-forge
dependencies:
  - python=3.11
  - msgspec=0.20.0
  - webencodings=0.5.1
