# What the tests of video need. ./dev test creates it beside the tool chain.
channels:
  - conda-forge
dependencies:
  - ffmpeg=9.0
