# @package _global_
# The illumination eigenspace of a fixed camera. For your own: data=folder data.root=VIDEO_OR_FOLDER.
defaults:
  - override /data: street

kind: eigenspace
