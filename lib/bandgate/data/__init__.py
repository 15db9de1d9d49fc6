"""Tables: reading, splitting and encoding them."""
