"""The config fields and the parts that all agents with trained networks share."""
