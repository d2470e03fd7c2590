"""What the command can see and change in the file system."""
