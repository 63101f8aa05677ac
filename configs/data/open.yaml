# Openly licensed photos. Denoisers also get phone pairs, and are tested on BSD68 (CBSD68 in colour).
name: open
