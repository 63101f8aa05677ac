# Your photos of paper drawn on in green: the red channel is observed, the green is its shading.
name: marker
