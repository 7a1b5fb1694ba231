name: mpich
channels:
  - conda-forge
dependencies:
  - mpich=5.0.2
