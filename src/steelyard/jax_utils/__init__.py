"""JAX utilities: compilation, precision, control flow, random keys and pytrees."""
