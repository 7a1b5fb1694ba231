# Builds and runs the C# example.
name: dotnet
channels:
  - conda-forge
dependencies:
  - dotnet-sdk=10.0.401
