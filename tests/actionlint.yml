# Checks the workflows in .github.
name: actionlint
channels:
  - conda-forge
dependencies:
  - actionlint=1.7.12
