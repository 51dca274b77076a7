# Everything that builds and tests dew, with Parquet, and without root:
#
#   conda env create -f scripts/environment.yml && conda activate dew && scripts/test
#
# For the CUDA back end, have the CUDA Toolkit on PATH too, and for several ranks the cluster's Open MPI.
name: dew
channels:
  - conda-forge
  - nodefaults
dependencies:
  - binutils
  - c-compiler
  - cxx-compiler
  - ccache
  - cmake >=3.22
  - ninja
  - pkg-config

  - catch2
  - cli11
  - fmt
  - libcurl
  - libhwy
  - libiconv
  - libjpeg-turbo
  - libonnx
  - libparquet
  - libpng
  - libutf8proc
  - libwebp-base
  - libzip
  - nlohmann_json
  - openblas * *pthreads*
  - openssl
  - pcre2
  - simdjson
  - tbb-devel
  - zlib
  - zstd
