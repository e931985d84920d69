"""Users' tables and sequences as the floats that models see: a number, a label's position, or NaN for a blank."""
