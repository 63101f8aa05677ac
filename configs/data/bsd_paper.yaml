# The Berkeley photos as Tappen et al. used them: grey, half size, 128×128.
name: bsd_paper
