"""Experience replay that runs inside compiled code."""
