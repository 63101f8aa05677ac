"""Generated images whose shading is known exactly."""
