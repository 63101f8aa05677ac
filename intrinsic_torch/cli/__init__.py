"""The command line: arguments, progress and exit codes.

To add a command, put a file in `commands/`. It is found by listing that package, and must define
`add_command(commands)`. Every such file is imported for `--help`, so NumPy, torch and the codecs are
imported inside its functions.

- A command that turns files into files calls `options.add_file_command` with a subclass of `tasks.Task`.
  The task fills in a `planning.Plan` and says how one job is read, computed and written. The runner does
  the rest: protecting files, resuming, reading ahead, Ray, progress and the exit code.
  `commands/denoise.py` is an example of one file to one file, and `commands/learn_scene.py` of many to one.
- Any other command calls `options.add_parser` with a function from the parsed options to an exit code.
  Nothing else then prints on stdout. `report.say` prints a line on stderr, and `guard.OutputGuard` checks
  an output.

An `IntrinsicError` or `OSError` becomes one line on stderr and exit code 1.
"""
