"""The commands that move a study's champion."""

COMMANDS = ()
