# Generated pages or scenes. Training prints the Berkeley photos on them; data.root says where those lie.
name: generated
