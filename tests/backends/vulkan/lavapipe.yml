# A Vulkan device for the tests. It is apart from the toolchain, since it needs another version of LLVM.
name: lavapipe
channels:
  - conda-forge
dependencies:
  - libvulkan-loader=1.4.357.0
  - mesa-lavapipe=26.2.3
  - vulkan-validation-layers=1.4.341.0
