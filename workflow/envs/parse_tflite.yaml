channels:
  - conda-forge
dependencies:
  - python=3.11
  - h5py=3.16.0
  - msgspec=0.20.0
  - numpy=2.4.6
  - webencodings=0.5.1
