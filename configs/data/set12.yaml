# Trains on the Berkeley photos and scores Set12.
name: set12
