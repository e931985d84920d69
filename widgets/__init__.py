"""Charts, panels and export."""
