channels:
  - conda-forge
dependencies:
  - python=3.11
  - msgspec=0.20.0
  - numpy=2.4.6
  - pandas=3.0.6
  - pyarrow=25.0.0
  - scikit-learn=1.9.1
  - scipy=1.17.1
  - webencodings=0.5.1
