"""An expert's own model of one variable given others, in place of the generator's."""
