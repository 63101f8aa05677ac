# Real camera noise. Trains on Canon and scores Nikon and Sony.
name: polyu
