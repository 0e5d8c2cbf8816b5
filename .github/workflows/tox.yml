name: tox
on: [push, pull_request]
permissions:
  contents: read
jobs:
  tox:
    runs-on: ${{ matrix.os || 'ubuntu-latest' }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - { env: py314 }
          - { env: py314, os: windows-latest }
          - { env: py314, os: macos-latest }
          - { env: py315, python: "3.15" }
          - { env: lowest }
          - { env: cluster }
          - { env: tuning }
          - { env: pretrained }
          - { env: lint }
          - { env: types }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python || '3.14' }}
      - if: matrix.env == 'py315'  # h5py builds from source
        run: sudo apt-get update && sudo apt-get install --yes libhdf5-dev
      - run: python -m pip install tox
      - run: tox run -e ${{ matrix.env }}
