"""The commands: the only code that prints or exits. Import torch and av inside a command."""
