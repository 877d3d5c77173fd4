# The whole tool chain. ./dev creates it, without root, under the user's cache folder.
channels:
  - conda-forge
dependencies:
  # Build
  - gxx_linux-64=14.4
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - pkg-config=0.29
  - patchelf=0.19
  # CUDA: the compiler, and the headers of the driver and its video decoder. Nothing of it is linked.
  - cuda-version=12.9
  - cuda-nvcc-tools
  - cuda-nvcc-impl
  - cuda-cudart-dev
  - ffnvcodec-headers=13.0
  # Vulkan: the shader compiler and the API's header. The loader, a software driver and the layers are for the tests.
  - shaderc=2026.3
  - libvulkan-headers=1.4
  - libvulkan-loader=1.4
  - mesa-lavapipe=26.2
  - vulkan-validation-layers=1.4
  # Libraries
  - cli11=2.7
  - fmt=12.2
  - font-ttf-source-code-pro=2.038
  - freetype=2.14
  - libboost-headers=1.91
  - libexif=0.6
  - libhwy=1.4
  - libjpeg-turbo=3.2
  - libnghttp2=1.68
  - libpng=1.6
  - libprotobuf=7.35
  - libwebp-base=1.6
  - miniz=3.1
  - nlohmann_json=3.12
  - pugixml=1.15
  - rhash=1.4
  - xxhash=0.8
  - yaml-cpp=0.8
  - zeromq=4.3
  - zlib=1.3
  - zstd=1.5
  # Tests and lint
  - gtest=1.18
  - mosquitto=2.0
  - clang-tools=22.1
  - clang-22=22.1
  - python=3.11
  - pip
  - mypy=2.3
  - ruff=0.16
