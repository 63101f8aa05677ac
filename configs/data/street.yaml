# A generated street with a moving sun, clouds, gain changes and vehicles.
name: street
