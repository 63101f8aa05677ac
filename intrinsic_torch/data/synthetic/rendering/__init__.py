"""Path-traced rooms, streets and objects, whose albedo is known exactly."""
