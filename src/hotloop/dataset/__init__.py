"""The stages from program files to a table of measurements: sample, build, measure, merge."""
