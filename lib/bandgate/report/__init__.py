"""A verdict as terminal text (`text`) and as one HTML page (`html`)."""
