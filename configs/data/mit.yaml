# The MIT intrinsic images. Trains on data.fold and scores the other fold.
name: mit
