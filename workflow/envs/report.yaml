channels:
  - conda-forge
dependencies:
  - python=3.11
  - msgspec=0.20.0
  - jinja2=3.1.6
  - numpy=2.4.6
  - pandas=3.0.6
  - pyarrow=25.0.0
