# The Berkeley photos, scored on BSD68 (CBSD68 in colour).
name: bsd
