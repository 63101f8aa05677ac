# Generated crumpled paper with scribbles, and simple shapes.
name: paper
