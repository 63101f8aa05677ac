# Openly licensed photos and phone pairs. Its test split is BSD68 (CBSD68 in colour).
name: open
