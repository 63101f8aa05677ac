# Photos whose terms allow commercial use.
name: open
