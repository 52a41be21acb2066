channels:
  - conda-forge
dependencies:
  - python=3.11
  - webencodings=0.5.1
